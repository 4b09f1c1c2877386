#include "app/main_window.h"

#include <QApplication>
#include <QDragEnterEvent>
#include <QFileInfo>
#include <QMimeData>
#include <QScreen>
#include <QSettings>
#include <QStatusBar>

#include "base/text.h"
#include "models/step_series.h"
#include "models/strings.h"
#include "report/text/markdown_report.h"
#include "report/wording.h"
#include "views/findings_panel.h"
#include "views/fix_panel.h"
#include "views/host_page.h"
#include "views/peak_page.h"
#include "views/what_if_panel.h"

namespace unpin::gui {
namespace {

// Quick work shows no progress bar, which would only flicker.
constexpr int kActivityMilliseconds = 120, kNewsMilliseconds = 8000;

QLabel* plain_label(const char* name) {
  auto* label = new QLabel;
  label->setObjectName(name);
  label->setTextFormat(Qt::PlainText);
  label->setForegroundRole(kDimRole);
  return label;
}

QString name_of(const Source& source) {
  if (source.pid) return QString("process %1").arg(*source.pid);
  return source.is_saved() ? to_qt(printable(file_name(source.file))) : "the snapshot";
}

std::vector<Source> files_in(const QMimeData& data) {
  std::vector<Source> files;
  for (const QUrl& url : data.urls()) {
    if (url.isLocalFile()) files.push_back({url.toLocalFile().toStdString()});
  }
  return files;
}

QString summary_of(const std::vector<std::string>& warnings) {
  constexpr size_t kMost = 3;
  QStringList lines;
  for (const std::string& warning : std::span(warnings).first(std::min(kMost, warnings.size())))
    lines << "Warning: " + to_qt(shorten(warning, 400));
  if (warnings.size() > kMost)
    lines << to_qt("`unpin leaks` lists " + counted(warnings.size() - kMost, "more warning") + ".");
  return lines.join('\n');
}

}  // namespace

MainWindow::MainWindow(Session& session, WindowOptions options)
    : session_(session),
      options_(std::move(options)),
      errors_(new Banner("errors", &Theme::cut)),
      warnings_(new Banner("warnings", &Theme::caution)),
      pages_(new QStackedWidget),
      welcome_(new Notice("welcome")),
      columns_(new QSplitter),
      tabs_(new QTabWidget),
      graph_(new GraphPage(session)),
      tensors_(new TensorsPage(session)),
      search_(new SearchPage(session)),
      gpu_(new GpuPage(session)),
      source_(new SourceView(session)),
      source_chooser_(new QComboBox),
      search_box_(new QLineEdit),
      about_snapshot_(plain_label("about snapshot")),
      activity_(new QWidget),
      stage_(plain_label("stage")),
      progress_(new QProgressBar) {
  apply_theme(options_.theme);
  setWindowTitle("unpin");
  setAcceptDrops(true);
  welcome_->add_icon(QApplication::windowIcon());
  welcome_->add_button("open", "Open a Snapshot…", [this] { choose_files(); });
  welcome_->add_button("attach", "Attach to a Process…", [this] { choose_process(); });
  pages_->addWidget(welcome_);
  pages_->addWidget(make_workspace());
  setCentralWidget(new QWidget);
  QVBoxLayout* column = column_in(centralWidget());
  column->addWidget(errors_);
  column->addWidget(warnings_);
  column->addWidget(pages_, 1);
  make_file_menu();
  make_edit_menu();
  make_view_menu();
  make_help_menu();
  make_toolbar();
  make_status_bar();
  show_welcome();

  resize(kUsualSize.boundedTo(screen()->availableSize()));
  if (options_.remembers) {
    restoreGeometry(QSettings().value("geometry").toByteArray());
    columns_->restoreState(QSettings().value("columns").toByteArray());
  }
  connect(&session, &Session::opened, this, &MainWindow::show_snapshot);
  connect(&session, &Session::reviewed, this,
          [this] { warnings_->show_text(summary_of(session_.findings()->report.warnings)); });
  connect(&session, &Session::selected, this, [this] {
    if (session_.is_changing_step()) return;
    tabs_->setCurrentWidget(std::exchange(opens_at_peak_, false) ? peak_ : graph_);
  });
  connect(&session, &Session::failed, this, &MainWindow::show_failure);
  connect(&session, &Session::reported, this,
          [this](const QString& news) { statusBar()->showMessage(news, kNewsMilliseconds); });
  connect(&session.jobs(), &Jobs::abandoned, this, [this] {
    if (!session_.is_open()) show_welcome();
    list_sources();
    statusBar()->showMessage("Stopped.", kNewsMilliseconds);
  });
}

QWidget* MainWindow::make_workspace() {
  auto* left = new QWidget;
  left->setMinimumWidth(fontMetrics().horizontalAdvance("cuda:00 000.0 MiB of 000.0 GiB leaked") +
                        8);
  QVBoxLayout* column = column_in(left);
  column->addWidget(findings_ = new FindingsPanel(session_), 1);
  column->addWidget(new WhatIfPanel(session_));

  tabs_->setObjectName("tabs");
  tabs_->setDocumentMode(true);
  tabs_->addTab(graph_, "Graph");
  tabs_->addTab(tensors_, "Tensors");
  tabs_->addTab(search_, "Search");
  tabs_->addTab(gpu_, "GPU");
  tabs_->addTab(new HostPage(session_), "Memory");
  tabs_->addTab(peak_ = new PeakPage(session_), "Peak");

  column = column_in(fix_column_ = new QWidget);
  column->addWidget(new FixPanel(session_));
  column->addWidget(source_, 1);
  // The fix belongs to the graph, and the tables can use its room.
  connect(tabs_, &QTabWidget::currentChanged, this,
          [this] { fix_column_->setVisible(tabs_->currentWidget() == graph_); });

  columns_->addWidget(left);
  columns_->addWidget(tabs_);
  columns_->addWidget(fix_column_);
  columns_->setChildrenCollapsible(false);
  columns_->setSizes({2050, 4950, 3000});  // in proportion
  return columns_;
}

void MainWindow::make_status_bar() {
  progress_->setTextVisible(false);
  progress_->setFixedSize(140, 12);
  QPushButton* cancel = button("cancel", "Cancel", [this] { session_.jobs().cancel(); });
  auto* row = new QHBoxLayout(activity_);
  row->setContentsMargins(0, 0, 8, 0);
  row->addWidget(stage_);
  row->addWidget(progress_);
  row->addWidget(cancel);
  statusBar()->setSizeGripEnabled(false);
  statusBar()->setContentsMargins(8, 0, 0, 0);
  statusBar()->setMinimumHeight(cancel->sizeHint().height() + 6);
  about_snapshot_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  statusBar()->addWidget(about_snapshot_, 1);
  statusBar()->addPermanentWidget(activity_);
  activity_->hide();

  activity_timer_.setInterval(kActivityMilliseconds);
  connect(&activity_timer_, &QTimer::timeout, this, &MainWindow::show_activity);
  connect(&session_.jobs(), &Jobs::activity_changed, this, [this] {
    if (session_.jobs().is_idle()) {
      activity_timer_.stop();
      activity_->hide();
    } else if (!activity_timer_.isActive()) {
      activity_timer_.start();
    }
  });
}

void MainWindow::show_activity() {
  const Jobs::Status status = session_.jobs().status();
  const QString stage = to_qt(status.stage);
  stage_->setText(stage.left(1).toUpper() + stage.mid(1) + "…");
  progress_->setRange(0, status.fraction > 0 ? 100 : 0);
  progress_->setValue(qRound(100 * status.fraction));
  activity_->show();
}

void MainWindow::show_welcome() {
  welcome_->set("See what keeps your tensors alive",
                "Open a .unpin file or drop one here, or attach to a running Python process.\n"
                "In LLDB or a shell, `unpin view` opens this window on a process.");
}

void MainWindow::open(std::vector<Source> sources) {
  if (sources.empty()) return;
  std::vector<std::string> paths(sources.size());
  std::ranges::transform(sources, paths.begin(), &Source::file);
  if (names_a_series(paths)) return open_series(paths);
  sources_ = std::move(sources);
  open_one(sources_.front());
}

void MainWindow::open_one(const Source& source) {
  errors_->hide();
  welcome_->set("Reading " + name_of(source) + "…", "Press Esc to cancel.");
  session_.open(source);
}

void MainWindow::list_sources() {
  source_chooser_->clear();
  for (const Source& source : sources_) source_chooser_->addItem(name_of(source));
  const auto current = std::ranges::find(sources_, session_.source());
  source_chooser_->setCurrentIndex(
      current == sources_.end() ? -1 : static_cast<int>(current - sources_.begin()));
  source_chooser_slot_->setVisible(sources_.size() > 1);
}

void MainWindow::show_snapshot() {
  const Snapshot& snapshot = session_.snapshot();
  const QString name = name_of(session_.source().is_saved() ? session_.source()
                                                            : Source{.pid = snapshot.process.pid});
  setWindowTitle(name + " – unpin");
  about_snapshot_->setText(name + to_qt(" · " + versions_of(snapshot.process) + " · " +
                                        counted(snapshot.node_count(), "object") + " · " +
                                        explained_share(session_.findings()->report.accounting)));
  warnings_->show_text(summary_of(session_.findings()->report.warnings));
  if (session_.is_changing_step()) return search_->search_for(search_box_->text());
  for (QAction* action : snapshot_actions_) action->setEnabled(true);
  search_box_->setEnabled(true);
  search_box_->clear();
  statusBar()->clearMessage();
  list_sources();
  const StepSeries* series = session_.series();
  if (series == nullptr) remember(session_.source());
  if (series != nullptr && series->paths().size() == 1) remember({series->paths().front()});
  tabs_->setCurrentWidget(graph_);
  opens_at_peak_ = snapshot.timeline && !(snapshot.gpu && snapshot.gpu->out_of_memory);
  pages_->setCurrentWidget(columns_);
  findings_->setFocus();
}

void MainWindow::show_failure(const Error& error) {
  const Error shown{printable(error.cause), printable(error.remedy)};
  list_sources();
  if (!session_.is_open()) return welcome_->set(shown);
  errors_->show_text(to_qt(shown.cause + " " + shown.remedy));
}

bool MainWindow::show_tab(const QString& name) {
  for (int index = 0; index < tabs_->count(); ++index) {
    if (tabs_->tabText(index).compare(name, Qt::CaseInsensitive) != 0) continue;
    tabs_->setCurrentIndex(index);
    return true;
  }
  return false;
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
  if (!files_in(*event->mimeData()).empty()) event->acceptProposedAction();
}

void MainWindow::dropEvent(QDropEvent* event) {
  // Taking it as a move would let a file manager delete it.
  event->setDropAction(Qt::CopyAction);
  event->accept();
  open(files_in(*event->mimeData()));
}

void MainWindow::closeEvent(QCloseEvent* /*event*/) {
  session_.jobs().drop_all();
  if (!options_.remembers) return;
  QSettings().setValue("geometry", saveGeometry());
  if (session_.is_open()) QSettings().setValue("columns", columns_->saveState());
}

}  // namespace unpin::gui
