#include <QActionGroup>
#include <QApplication>
#include <QClipboard>
#include <QFileDialog>
#include <QInputDialog>
#include <QMenuBar>
#include <QMessageBox>
#include <QSettings>
#include <QShortcut>
#include <QToolBar>

#include "app/attach_dialog.h"
#include "app/main_window.h"
#include "models/step_series.h"
#include "models/strings.h"
#include "report/text/markdown_report.h"

namespace unpin::gui {
namespace {

constexpr qsizetype kMostRecent = 10;
constexpr auto kRecentSetting = "recent";
constexpr auto kSnapshots = "unpin snapshots (*.unpin)";
// In the order of ThemeChoice.
const QStringList kThemes{"System", "Light", "Dark"};

constexpr auto kGraphHelp = R"(<table cellspacing="6">
<tr><td><b>Click</b> an edge</td><td>Cut it, or restore it</td></tr>
<tr><td><b>Double-click</b> an object</td><td>Unfold it, or bring in its holders</td></tr>
<tr><td><b>Right-click</b></td><td>Why is this alive? Copy its address or name</td></tr>
<tr><td><b>Drag</b>, <b>wheel</b></td><td>Pan, zoom</td></tr>
<tr><td><b>Arrow keys</b></td><td>Move between objects and edges</td></tr>
<tr><td><b>Enter</b></td><td>Cut the edge, or unfold the object</td></tr>
<tr><td><b>+</b>, <b>−</b>, <b>0</b></td><td>Zoom in, zoom out, fit</td></tr>
</table><p>A cut is only tried on the snapshot. The program is never changed.</p>)";

/// Calls `chosen` with the files, unless the dialog is cancelled.
QFileDialog* ask_for_files(QWidget* parent, const QString& title, const QStringList& filters,
                           const std::function<void(const QStringList&)>& chosen) {
  auto* dialog = new QFileDialog(parent, title);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  dialog->setNameFilters(filters);
  QObject::connect(dialog, &QFileDialog::filesSelected, parent, chosen);
  return dialog;
}

void ask_where_to_save(QFileDialog* dialog, const QString& name) {
  const auto use_ending_of = [dialog](const QString& filter) {
    dialog->setDefaultSuffix(filter.section("*.", 1).chopped(1));
  };
  QObject::connect(dialog, &QFileDialog::filterSelected, dialog, use_ending_of);
  use_ending_of(dialog->nameFilters().front());
  dialog->setAcceptMode(QFileDialog::AcceptSave);
  dialog->selectFile(name + "." + dialog->defaultSuffix());
  dialog->open();
}

}  // namespace

std::optional<ThemeChoice> theme_called(const QString& name) {
  for (qsizetype index = 0; index < kThemes.size(); ++index) {
    if (kThemes[index].compare(name, Qt::CaseInsensitive) == 0)
      return static_cast<ThemeChoice>(index);
  }
  return std::nullopt;
}

QAction* MainWindow::add_action(QMenu* menu, const QString& caption,
                                const QList<QKeySequence>& keys,
                                const std::function<void()>& action, bool needs_snapshot) {
  QAction* made = menu->addAction(caption);
  made->setObjectName(QString(caption).remove('&').remove("…"));
  made->setShortcuts(keys);
  made->setEnabled(!needs_snapshot);
  if (needs_snapshot) snapshot_actions_.push_back(made);
  connect(made, &QAction::triggered, this, action);
  return made;
}

void MainWindow::make_file_menu() {
  QMenu* menu = menuBar()->addMenu("&File");
  add_action(menu, "&Open…", {QKeySequence::Open}, [this] { choose_files(); }, false);
  QMenu* recent = menu->addMenu("Open &Recent");
  recent->setObjectName("recent");
  connect(recent, &QMenu::aboutToShow, this, [this, recent] { fill_recent_menu(*recent); });
  add_action(
      menu, "&Attach to a Process…", {{"Ctrl+Shift+A"}}, [this] { choose_process(); }, false)
      ->setIconText("Attach…");
  add_action(menu, "Re&load", {{"F5"}}, [this] {
    if (session_.series() != nullptr) return open_series(session_.series()->paths());
    if (session_.source().file != Source::kStandardInput) return open_one(session_.source());
    Q_EMIT session_.reported("For a newer snapshot, run `unpin view` again, or use File ▸ Attach.");
  });
  add_action(menu, "Use S&uppressions…", {}, [this] { choose_suppressions(); });
  menu->addSeparator();
  add_action(menu, "&Save Snapshot As…", {{"Ctrl+S"}}, [this] { choose_save(); });
  add_action(menu, "&Export Graph…", {{"Ctrl+E"}}, [this] {
    choose_export();
  })->setIconText("Export…");
  menu->addSeparator();
  add_action(menu, "&Quit", {{"Ctrl+Q"}}, [this] { close(); }, false);
}

void MainWindow::make_edit_menu() {
  QMenu* menu = menuBar()->addMenu("&Edit");
  QAction* undo = session_.history().createUndoAction(this, "&Undo");
  QAction* redo = session_.history().createRedoAction(this, "&Redo");
  undo->setShortcut(QKeySequence::Undo);
  redo->setShortcuts({{"Ctrl+Shift+Z"}, {"Ctrl+Y"}});
  menu->addActions({undo, redo});
  add_action(menu, "&Try the Fix", {{"Ctrl+T"}},
             [this] { session_.toggle_fix(session_.chosen_fix()); });
  add_action(menu, "Restore &All Edges", {{"Ctrl+R"}},
             [this] { session_.change_cuts({}, session_.cuts()); });
  menu->addSeparator();
  add_action(menu, "&Copy Finding as Markdown", {{"Ctrl+Shift+C"}}, [this] {
    copy_finding();
  })->setIconText("Copy as Markdown");
  add_action(menu, "Copy &Suppression", {}, [this] { copy_suppression(); });
  add_action(menu, "&Find…", {QKeySequence::Find}, [this] {
    search_box_->setFocus();
    search_box_->selectAll();
  });
  add_action(menu, "&Why Is This Alive?", {{"Ctrl+I"}}, [this] { ask_why_of_selection(); });
  menu->addSeparator();
  add_action(menu, "Open in &Editor", {{"F4"}}, [this] { source_->open_in_editor(); });
  add_action(menu, "C&hoose Editor…", {}, [this] { choose_editor(); }, false);
  new QShortcut(QKeySequence::Cancel, this, [this] {
    errors_->hide();
    session_.jobs().cancel();
  });
}

void MainWindow::make_view_menu() {
  QMenu* menu = menuBar()->addMenu("&View");
  for (int index = 0; index < tabs_->count(); ++index) {
    add_action(menu, "&" + tabs_->tabText(index), {QString("Ctrl+%1").arg(index + 1)},
               [this, index] {
                 tabs_->setCurrentIndex(index);
                 tabs_->currentWidget()->setFocus();
               });
  }
  menu->addSeparator();
  add_action(menu, "&Next Finding", {{"F8"}},
             [this] { session_.select(session_.selection() + 1); });
  add_action(menu, "&Previous Finding", {{"Shift+F8"}},
             [this] { session_.select(session_.selection() - 1); });
  add_action(menu, "&Back to Findings", {{"Alt+Left"}}, [this] {
    session_.return_to_findings();
    findings_->setFocus();
  });
  menu->addSeparator();
  make_steps_dock(menu);
  menu->addSeparator();
  GraphView& view = graph_->view();
  add_action(menu, "Zoom &In", {{"Ctrl++"}, {"Ctrl+="}}, [&view] { view.zoom_by(1.25); });
  add_action(menu, "Zoom &Out", {{"Ctrl+-"}}, [&view] { view.zoom_by(0.8); });
  add_action(menu, "&Fit", {{"Ctrl+0"}}, [&view] { view.fit(); });
  add_action(menu, "Fold &All", {{"Ctrl+Shift+F"}}, [this] { graph_->fold_all(); });
  menu->addSeparator();
  QMenu* themes = menu->addMenu("T&heme");
  auto* group = new QActionGroup(this);
  for (const QString& name : kThemes) {
    const auto choose = [name] {
      QSettings().setValue("theme", name.toLower());
      apply_theme(*theme_called(name));
    };
    QAction* action = group->addAction(add_action(themes, "&" + name, {}, choose, false));
    action->setCheckable(true);
    action->setChecked(theme_called(name) == options_.theme);
  }
}

void MainWindow::make_help_menu() {
  QMenu* menu = menuBar()->addMenu("&Help");
  const auto add = [&](const QString& caption, const QList<QKeySequence>& keys,
                       const QString& text) {
    const auto tell = [this, caption, text] {
      QMessageBox::about(this, QString(caption).remove('&'), text);
    };
    add_action(menu, caption, keys, tell, false);
  };
  add("&Using the Graph", {{"F1"}}, kGraphHelp);
  add("&About unpin", {},
      "unpin " + QApplication::applicationVersion() +
          "\nShows which reference keeps tensors alive, and what to change.");
}

void MainWindow::make_toolbar() {
  QToolBar* bar = addToolBar("Toolbar");
  bar->setMovable(false);
  bar->toggleViewAction()->setVisible(false);
  const auto action = [&](const char* name) { return findChild<QAction*>(name); };
  action("Open")->setIconText("Open…");
  bar->addActions({action("Open"), action("Attach to a Process")});
  source_chooser_->setObjectName("snapshots");
  source_chooser_->setAccessibleName("Snapshot");
  source_chooser_->setSizeAdjustPolicy(QComboBox::AdjustToContents);
  source_chooser_slot_ = bar->addWidget(source_chooser_);
  source_chooser_slot_->setVisible(false);
  connect(source_chooser_, &QComboBox::activated, this,
          [this](int index) { open_one(sources_[index]); });
  bar->addSeparator();
  bar->addActions({action("Export Graph"), action("Copy Finding as Markdown")});

  auto* gap = new QWidget;
  gap->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
  bar->addWidget(gap);
  search_box_->setObjectName("search");
  search_box_->setAccessibleName("Search");
  search_box_->setPlaceholderText("Search by type, name or address (Ctrl+F)");
  search_box_->setClearButtonEnabled(true);
  search_box_->setFixedWidth(fontMetrics().horizontalAdvance(search_box_->placeholderText()) + 60);
  search_box_->setEnabled(false);
  bar->addWidget(search_box_);
  connect(search_box_, &QLineEdit::textChanged, this, [this](const QString& query) {
    if (!query.isEmpty()) tabs_->setCurrentWidget(search_);
    search_->search_for(query);
  });
  connect(search_box_, &QLineEdit::returnPressed, this, [this] {
    tabs_->setCurrentWidget(search_);
    search_->setFocus();
  });
}

void MainWindow::remember(const Source& source) const {
  if (!options_.remembers || !source.is_saved()) return;
  QStringList recent = QSettings().value(kRecentSetting).toStringList();
  recent.prepend(QFileInfo(to_qt(source.file)).absoluteFilePath());
  recent.removeDuplicates();
  QSettings().setValue(kRecentSetting, recent.mid(0, kMostRecent));
}

void MainWindow::fill_recent_menu(QMenu& menu) {
  menu.clear();
  for (const QString& path : QSettings().value(kRecentSetting).toStringList())
    menu.addAction(plain_caption(path), this, [this, path] { open({{path.toStdString()}}); });
  const bool has_any = !menu.isEmpty();
  menu.addSeparator();
  menu.addAction("&Clear", this, [] { QSettings().remove(kRecentSetting); })->setEnabled(has_any);
}

void MainWindow::choose_files() {
  QFileDialog* dialog = ask_for_files(this, "Open Snapshots", {kSnapshots, "All files (*)"},
                                      [this](const QStringList& paths) {
                                        std::vector<Source> sources;
                                        for (const QString& path : paths)
                                          sources.push_back({path.toStdString()});
                                        open(std::move(sources));
                                      });
  dialog->setFileMode(QFileDialog::ExistingFiles);
  if (session_.is_open() && session_.source().is_saved())
    dialog->setDirectory(QFileInfo(to_qt(session_.source().file)).absolutePath());
  dialog->open();
}

void MainWindow::choose_process() {
  auto* dialog = new AttachDialog(options_.process_folder, this);
  dialog->setAttribute(Qt::WA_DeleteOnClose);
  connect(dialog, &QDialog::accepted, this, [this, dialog] {
    if (const std::optional<uint64_t> pid = dialog->pid()) open({{.pid = pid}});
  });
  dialog->open();
}

void MainWindow::choose_editor() {
  bool accepted = false;
  const QString command = QInputDialog::getText(
      this, "Choose Editor",
      "The command that opens a line of a file, such as:  code --goto {file}:{line}\n"
      "Leave it empty to use $VISUAL, $EDITOR or an editor that is installed.",
      QLineEdit::Normal, QSettings().value(kEditorSetting).toString(), &accepted);
  if (accepted) QSettings().setValue(kEditorSetting, command);
}

void MainWindow::choose_export() {
  const auto write = [this](const QStringList& paths) {
    const Result<> written = graph_->export_to(paths.front());
    if (!written) return show_failure(written.error());
    Q_EMIT session_.reported("Exported " + paths.front() + ".");
  };
  if (graph_->view().drawing() == nullptr) return write({QString()});
  ask_where_to_save(
      ask_for_files(this, "Export the Graph",
                    {"SVG (*.svg)", "PNG (*.png)", "PDF (*.pdf)", "Graphviz (*.dot)"}, write),
      QString("finding-%1").arg(session_.selection() + 1));
}

void MainWindow::choose_save() {
  const auto write = [this](const QStringList& paths) {
    session_.save_as(paths.front().toStdString());
  };
  ask_where_to_save(ask_for_files(this, "Save the Snapshot", {kSnapshots}, write),
                    QString("process-%1").arg(session_.snapshot().process.pid));
}

void MainWindow::choose_suppressions() {
  QFileDialog* dialog =
      ask_for_files(this, "Use Suppressions", {"Suppressions (*.toml)", "All files (*)"},
                    [this](const QStringList& files) {
                      std::vector<std::string> paths;
                      for (const QString& file : files) paths.push_back(file.toStdString());
                      errors_->hide();
                      if (const Result<> read = session_.use_suppressions(paths); !read)
                        show_failure(read.error());
                    });
  dialog->setFileMode(QFileDialog::ExistingFiles);
  dialog->open();
}

void MainWindow::copy_suppression() {
  const Finding* finding = session_.finding();
  if (finding == nullptr || session_.listing() != session_.findings())
    return Q_EMIT session_.reported("Select a finding first.");
  QApplication::clipboard()->setText(
      QString("[[suppress]]\nsignature = \"%1\"\nreason = \"\"\n").arg(to_qt(finding->signature)));
  Q_EMIT session_.reported("Copied an entry for a suppressions file. Fill in its reason.");
}

void MainWindow::copy_finding() {
  if (session_.finding() == nullptr)
    return Q_EMIT session_.reported("There is no finding to copy.");
  QApplication::clipboard()->setText(to_qt(to_markdown(session_.snapshot(), *session_.finding())));
  Q_EMIT session_.reported("Copied the finding as Markdown.");
}

void MainWindow::ask_why_of_selection() {
  if (tabs_->currentWidget() == tensors_) return tensors_->ask_why_of_selection();
  if (tabs_->currentWidget() == gpu_) return gpu_->ask_why_of_selection();
  if (tabs_->currentWidget() == search_) return search_->ask_why_of_selection();
  graph_->ask_why_of_selection();
}

}  // namespace unpin::gui
