#include "app/start_up.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <QDir>
#include <array>
#include <csignal>
#include <cstdio>

#include "base/text.h"

namespace unpin::gui {
namespace {

constexpr std::string_view kWithoutDisplay =
    "Over SSH, use `ssh -X`, or copy a file from `unpin snapshot` to your desktop; "
    "`unpin-viewer F.unpin --screenshot F.png` and `unpin export` need no display.";

void exit_on_fatal(QtMsgType type, const QMessageLogContext& /*context*/, const QString& message) {
  static QString first_warning;
  if (type == QtWarningMsg && first_warning.isEmpty() && !message.contains("XDG_RUNTIME_DIR"))
    first_warning = message.section('\n', 0, 0);
  if (type != QtFatalMsg) return;
  const QString why = first_warning.isEmpty() ? message.section('\n', 0, 0) : first_warning;
  ::_exit(complain({fmt::format("Cannot open a window. Qt says: {}", why.trimmed().toStdString()),
                    std::string(kWithoutDisplay)}));
}

/// With no display, Qt warns of each thing that a window then cannot do.
void print_unless_warning(QtMsgType type, const QMessageLogContext& /*context*/,
                          const QString& message) {
  if (type != QtWarningMsg) fmt::print(stderr, "{}\n", message.toStdString());
}

}  // namespace

int complain(const Error& error) {
  fmt::print(stderr, "unpin-viewer: {}\n{}\n", printable(error.cause), printable(error.remedy));
  return kErrorStatus;
}

Detachment::Detachment() {
  // A debugger's files and blocked signals are not ours to keep.
  for (const QString& name : QDir("/proc/self/fd").entryList(QDir::AllEntries | QDir::System)) {
    if (name.toInt() > STDERR_FILENO) ::close(name.toInt());
  }
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  std::array<int, 2> ends{};
  const pid_t child = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  if (child < 0) {
    ::_exit(complain({fmt::format("Cannot start a process: {}.", describe_errno(errno)),
                      "End some others, and try again."}));
  }
  const File waiting(ends[0]);
  ready_ = File(ends[1]);
  if (child == 0) {
    ::setsid();
    return;
  }
  ready_ = File();
  std::string answer;
  if (!waiting.read_into(answer, 1) || answer.empty()) ::_exit(kErrorStatus);
  fmt::print("{}\n", child);
  std::fflush(stdout);
  ::_exit(0);
}

void Detachment::release() {
  const File nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(nowhere.descriptor(), stream);
  std::exchange(ready_, File()).write("!");
}

std::unique_ptr<QApplication> start_application(bool needs_display) {
  const auto is_set = [](const char* name) { return !qEnvironmentVariableIsEmpty(name); };
  if (!needs_display) {
    qputenv("QT_QPA_PLATFORM", "offscreen");
    // A desktop's theme plugin would connect to the display by itself.
    for (const char* name : {"QT_QPA_PLATFORMTHEME", "XDG_CURRENT_DESKTOP"}) qunsetenv(name);
  } else if (!is_set("DISPLAY") && !is_set("WAYLAND_DISPLAY") && !is_set("QT_QPA_PLATFORM")) {
    ::_exit(complain({"There is no display: neither DISPLAY nor WAYLAND_DISPLAY is set.",
                      std::string(kWithoutDisplay)}));
  }
  static int count = 1;
  static std::string name = "unpin-viewer";
  static std::array<char*, 2> arguments{name.data(), nullptr};
  qInstallMessageHandler(exit_on_fatal);
  auto application = std::make_unique<QApplication>(count, arguments.data());
  qInstallMessageHandler(needs_display ? nullptr : print_unless_warning);
  QApplication::setOrganizationName("unpin");
  QApplication::setApplicationName("unpin-viewer");
  QApplication::setDesktopFileName("unpin-viewer");
  return application;
}

}  // namespace unpin::gui
