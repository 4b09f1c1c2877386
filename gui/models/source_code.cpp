#include "models/source_code.h"

#include <fmt/format.h>

#include <QDateTime>
#include <QFile>
#include <QFileInfo>
#include <QProcess>
#include <QStandardPaths>
#include <algorithm>
#include <array>

#include "base/source_text.h"
#include "base/text.h"
#include "snapshot/cells.h"

namespace unpin::gui {
namespace {

constexpr qint64 kLargestFile = qint64{8} << 20U;
constexpr size_t kLongestLine = 1000;

struct Editor {
  const char* program;
  const char* arguments;
};

// Those with a window of their own. Any other is taken to need a terminal and `+LINE`.
constexpr auto kEditors = std::to_array<Editor>({
    {"code", "--goto {file}:{line}"},
    {"codium", "--goto {file}:{line}"},
    {"cursor", "--goto {file}:{line}"},
    {"zed", "{file}:{line}"},
    {"subl", "{file}:{line}"},
    {"pycharm", "--line {line} {file}"},
    {"kate", "--line {line} {file}"},
    {"gnome-text-editor", "+{line} {file}"},
    {"gedit", "+{line} {file}"},
    {"geany", "+{line} {file}"},
    {"gvim", "+{line} {file}"},
    {"emacs", "+{line} {file}"},
});

bool is_installed(const QString& program) {
  return !QStandardPaths::findExecutable(program).isEmpty();
}

QStringList with_arguments(QStringList command) {
  if (command.isEmpty() || !is_installed(command.front())) return {};
  const QString name = QFileInfo(command.front()).fileName();
  const auto* known =
      std::ranges::find_if(kEditors, [&](const Editor& editor) { return name == editor.program; });
  if (known != kEditors.end()) return command + QString(known->arguments).split(' ');
  for (const char* terminal : {"x-terminal-emulator", "konsole", "xterm"}) {
    if (is_installed(terminal))
      return QStringList{terminal, "-e"} + command << "+{line}" << "{file}";
  }
  return {};
}

QStringList usual_editor() {
  for (const char* variable : {"VISUAL", "EDITOR"}) {
    QStringList command = with_arguments(QProcess::splitCommand(qEnvironmentVariable(variable)));
    if (!command.isEmpty()) return command;
  }
  for (const Editor& editor : kEditors) {
    if (is_installed(editor.program)) return with_arguments({editor.program});
  }
  return {};
}

}  // namespace

Result<SourceText> read_source_text(const QString& path, uint32_t line, uint64_t captured_at) {
  const std::string name = path.toStdString();
  const std::string locate = "If you have a copy, choose Locate to show it here.";
  const QFileInfo about(path);
  if (!about.exists() && cell_number(name))
    return fail(fmt::format("This is line {} of the notebook's cell {}.", line, name), "");
  if (!about.exists() && path.startsWith('<'))
    return fail(fmt::format("The code of {} did not come from a file.", name), locate);
  if (!about.exists()) return fail(fmt::format("{} is not on this machine.", name), locate);
  QFile file(path);
  if (!about.isFile() || about.size() > kLargestFile)
    return fail(fmt::format("{} is not a source file, or is too large to show.", name), locate);
  if (!file.open(QIODevice::ReadOnly))
    return fail(fmt::format("Cannot read {}: {}.", name, file.errorString().toStdString()), locate);

  SourceText text{.has_changed = captured_at != 0 && about.lastModified().toSecsSinceEpoch() >
                                                         static_cast<qint64>(captured_at)};
  QByteArray contents =
      QByteArray::fromStdString(decode_python_source(file.read(kLargestFile).toStdString()))
          .replace('\t', "    ");
  if (contents.endsWith('\n')) contents.chop(1);
  for (const QByteArray& bytes : contents.split('\n'))
    text.lines << QString::fromStdString(shorten(printable(bytes.toStdString()), kLongestLine));
  if (line > text.lines.size()) {
    return fail(fmt::format("{} has no line {}, so it has changed since the snapshot.", name, line),
                locate);
  }
  return text;
}

Result<QStringList> editor_command(const QString& setting, const QString& path, uint32_t line) {
  QStringList command = QProcess::splitCommand(setting);
  const std::string remedy =
      "Give your editor's command under Edit ▸ Choose Editor, or set $VISUAL.";
  if (command.isEmpty()) {
    command = usual_editor();
    if (command.isEmpty()) return fail("No editor was found.", remedy);
  } else if (!is_installed(command.front())) {
    return fail(fmt::format("The editor '{}' is not on the PATH.", command.front().toStdString()),
                remedy);
  } else if (!setting.contains("{file}")) {
    command << "{file}";
  }
  // No shell sees the path, and an absolute one cannot pass for an option.
  command.replaceInStrings("{line}", QString::number(line));
  return command.replaceInStrings("{file}", QFileInfo(path).absoluteFilePath());
}

}  // namespace unpin::gui
