#include "app/attach_dialog.h"

#include <unistd.h>

#include <QDialogButtonBox>
#include <QDir>

#include "base/file.h"
#include "base/text.h"
#include "models/strings.h"
#include "views/widgets.h"

namespace unpin::gui {
namespace {

enum Field : uint8_t { Pid, Memory, Command };

struct Process {
  QString pid;
  uint64_t resident_bytes;
  QString command;
};

std::vector<Process> python_processes(const QDir& folder) {
  std::vector<Process> processes;
  for (const QString& pid : folder.entryList({"[0-9]*"}, QDir::Dirs)) {
    const auto read = [&](const char* name) {
      return read_or_empty(folder.filePath(pid + name).toStdString());
    };
    std::string command = read("/cmdline");
    // A script that is run by its own name has the interpreter only as its executable.
    const QString programs =
        QFileInfo(QFile::symLinkTarget(folder.filePath(pid + "/exe"))).fileName() +
        to_qt(file_name(command.substr(0, command.find('\0'))));
    if (!programs.contains("python")) continue;
    std::ranges::replace(command, '\0', ' ');
    const uint64_t pages = to_qt(read("/statm")).section(' ', 1, 1).toULongLong();
    processes.push_back({pid, pages * ::getpagesize(), to_qt(shorten(printable(command), 300))});
  }
  std::ranges::stable_sort(processes, std::greater(), &Process::resident_bytes);
  return processes;
}

}  // namespace

AttachDialog::AttachDialog(const QString& process_folder, QWidget* parent)
    : QDialog(parent), filter_(new QLineEdit), processes_(new QTreeWidget) {
  setObjectName("attach dialog");
  setWindowTitle("Attach to a Process");
  resize(720, 420);
  filter_->setPlaceholderText("A process id, or a part of its command");
  filter_->setAccessibleName(filter_->placeholderText());
  processes_->setHeaderLabels({"Process", "Memory", "Command"});
  processes_->setRootIsDecorated(false);
  processes_->setTextElideMode(Qt::ElideMiddle);
  for (const Process& process : python_processes(process_folder)) {
    auto* item = new QTreeWidgetItem(
        processes_, {process.pid, to_qt(format_bytes(process.resident_bytes)), process.command});
    item->setToolTip(Command, plain_tooltip(process.command));
  }
  auto* note = new Text("note", ui_font(), kDimRole);
  note->setText(processes_->topLevelItemCount() == 0
                    ? "No Python process was found. If one runs under another name, give its id."
                    : "The process pauses while it is read, and then runs on. No code runs in it.");
  auto* buttons = new QDialogButtonBox(QDialogButtonBox::Cancel, this);
  attach_ = buttons->addButton("Attach", QDialogButtonBox::AcceptRole);
  attach_->setDefault(true);
  QVBoxLayout* column = column_in(this, 12);
  for (QWidget* widget : std::initializer_list<QWidget*>{filter_, processes_, note, buttons})
    column->addWidget(widget);

  connect(buttons, &QDialogButtonBox::accepted, this, &QDialog::accept);
  connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::reject);
  connect(processes_, &QTreeWidget::itemDoubleClicked, this, &QDialog::accept);
  connect(processes_, &QTreeWidget::currentItemChanged, this,
          [this] { attach_->setEnabled(pid().has_value()); });
  connect(filter_, &QLineEdit::textChanged, this, &AttachDialog::filter);
  filter();
}

void AttachDialog::filter() {
  const QString wanted = filter_->text().trimmed();
  const bool is_number = parse_number(wanted.toStdString()).has_value();
  QTreeWidgetItem* first = nullptr;
  for (int row = 0; row < processes_->topLevelItemCount(); ++row) {
    QTreeWidgetItem* item = processes_->topLevelItem(row);
    item->setHidden(!item->text(is_number ? Pid : Command).contains(wanted, Qt::CaseInsensitive));
    // A typed id means that process, and not one whose id merely has those digits.
    const bool is_meant = is_number ? item->text(Pid) == wanted : !item->isHidden();
    if (first == nullptr && is_meant) first = item;
  }
  processes_->setCurrentItem(first);
  attach_->setEnabled(pid().has_value());
}

std::optional<uint64_t> AttachDialog::pid() const {
  const QTreeWidgetItem* item = processes_->currentItem();
  return parse_number(
      (item == nullptr ? filter_->text().trimmed() : item->text(Pid)).toStdString());
}

}  // namespace unpin::gui
