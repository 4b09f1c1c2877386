#include <fmt/format.h>

#include <QBuffer>
#include <QCommandLineParser>
#include <QSettings>

#include "app/main_window.h"
#include "app/start_up.h"
#include "base/text.h"
#include "models/strings.h"
#include "views/export.h"

namespace unpin::gui {
namespace {

constexpr std::string_view kUsage =
    R"(Shows which reference keeps tensors alive, and what to change.

Usage: unpin-viewer [F.unpin... | FOLDER] [OPTIONS]

A file called - is the standard input. `unpin view --pid PID` opens a running process.
A folder that --save wrote, or several files named step-N.unpin, open as a series.

Options:
  --steps              Open the files as a series, whatever their names; the oldest first
  --suppressions FILE  Mark the leaks that this TOML file accepts; else UNPIN_SUPPRESSIONS does
  --screenshot F.png   Render the window to a file and exit; this needs no display
  --finding N          Select this finding first
  --tab NAME           Show this tab first: graph, tensors, search, gpu, memory or peak
  --theme NAME         system, light or dark
  --size WIDTHxHEIGHT  The size of the window, such as 1400x860
  --detach             Print the viewer's process id and return, once it has a display
  --version, --help

Exit status: 0 done, 2 an error.
)";

struct Arguments {
  std::vector<Source> sources;
  QString screenshot;
  QString tab;
  std::optional<uint64_t> finding;
  std::optional<ThemeChoice> theme;
  QSize size;
  bool detach = false;
  std::vector<std::string> steps;  // with --steps, in place of the sources
  std::vector<std::string> suppressions;
  std::string_view reply;  // to --help or --version
};

tl::unexpected<Error> misuse(const QString& cause) {
  return fail(cause.toStdString(), "See `unpin-viewer --help`.");
}

Result<Arguments> parse(const QStringList& words) {
  QCommandLineParser parser;
  for (const char* name : {"screenshot", "finding", "tab", "theme", "size", "suppressions"})
    parser.addOption({name, "", "value"});
  parser.addOptions({QCommandLineOption("detach"), QCommandLineOption("steps"),
                     QCommandLineOption("version"), QCommandLineOption(QStringList{"h", "help"})});
  if (!parser.parse(words)) return misuse(parser.errorText());
  if (parser.isSet("help")) return Arguments{.reply = kUsage};
  if (parser.isSet("version")) return Arguments{.reply = "unpin-viewer " UNPIN_VERSION "\n"};

  const QString size = parser.value("size");
  Arguments arguments{.screenshot = to_qt(expand_home(parser.value("screenshot").toStdString())),
                      .tab = parser.value("tab"),
                      .finding = parse_number(parser.value("finding").toStdString()),
                      .theme = theme_called(parser.value("theme")),
                      .size = {size.section('x', 0, 0).toInt(), size.section('x', 1).toInt()},
                      .detach = parser.isSet("detach")};
  for (const QString& file : parser.positionalArguments()) {
    parser.isSet("steps") ? arguments.steps.push_back(file.toStdString())
                          : arguments.sources.push_back({file.toStdString()});
  }
  for (const QString& file :
       parser.isSet("suppressions")
           ? parser.values("suppressions")
           : qEnvironmentVariable("UNPIN_SUPPRESSIONS").split(':', Qt::SkipEmptyParts))
    arguments.suppressions.push_back(expand_home(file.toStdString()));
  if (parser.isSet("steps") && arguments.steps.empty())
    return misuse("--steps needs .unpin files, or the folder that --save wrote.");
  const QSize bounded = arguments.size.expandedTo({640, 480}).boundedTo({8000, 8000});
  for (const auto& [name, is_good, wanted] : {
           std::tuple("screenshot", arguments.screenshot.endsWith(".png", Qt::CaseInsensitive),
                      "a name that ends in .png"),
           std::tuple("finding", arguments.finding.value_or(0) != 0, "a number from 1"),
           std::tuple("theme", arguments.theme.has_value(), "system, light or dark"),
           std::tuple("size", arguments.size == bounded, "a size from 640x480 to 8000x8000"),
       }) {
    if (parser.isSet(name) && !is_good)
      return misuse(QString("--%1 takes %2, not '%3'.").arg(name, wanted, parser.value(name)));
  }
  if (arguments.detach && parser.isSet("screenshot"))
    return misuse("--screenshot exits by itself, so it cannot be used with --detach.");
  return arguments;
}

/// Applies --finding and --tab to the first snapshot.
void go_to_start(Session& session, MainWindow& window, const Arguments& arguments) {
  const size_t findings = session.findings()->report.findings.size();
  if (arguments.finding > findings) {
    Q_EMIT session.failed(
        {fmt::format("There is no finding {}; the snapshot has {}.", *arguments.finding, findings),
         "`unpin leaks` lists them."});
  }
  session.select(arguments.finding.value_or(1) - 1);
  window.show_tab(arguments.tab);
}

int take_screenshot(Session& session, MainWindow& window, const QString& path) {
  std::optional<Error> error;
  const QObject listener;
  QObject::connect(&session, &Session::failed, &listener, [&](const Error& own) { error = own; });
  do {
    QApplication::processEvents(session.jobs().is_idle() ? QEventLoop::AllEvents
                                                         : QEventLoop::WaitForMoreEvents);
  } while (!session.jobs().is_idle());
  if (error) return complain(*error);
  // Nested layouts settle one level for each pass.
  for (int pass = 0; pass < 8; ++pass) QApplication::processEvents();
  QBuffer png;
  window.grab().save(&png, "PNG");
  if (const Result<> written = write_file(path, png.data()); !written)
    return complain(written.error());
  return window.graph().error() ? complain(*window.graph().error()) : 0;
}

int run(const Arguments& arguments) {
  std::optional<Detachment> detachment;
  if (arguments.detach) detachment.emplace();
  const bool is_live = arguments.screenshot.isEmpty();
  const std::unique_ptr<QApplication> application = start_application(is_live);
  QApplication::setApplicationVersion(UNPIN_VERSION);
  QApplication::setWindowIcon(QIcon(":/unpin.svg"));

  const std::optional<ThemeChoice> saved =
      is_live ? theme_called(QSettings().value("theme").toString()) : std::nullopt;
  Session session;
  if (const Result<> read = session.use_suppressions(arguments.suppressions); !read)
    return complain(read.error());
  MainWindow window(session,
                    {.remembers = is_live,
                     .theme = arguments.theme.value_or(saved.value_or(ThemeChoice::System))});
  if (!arguments.tab.isEmpty() && !window.show_tab(arguments.tab))
    return complain(misuse("There is no tab called '" + arguments.tab + "'.").value());
  if (!arguments.size.isEmpty()) {
    window.resize(arguments.size);
  } else if (!is_live) {
    window.resize(MainWindow::kUsualSize);
  }
  QObject::connect(
      &session, &Session::selected, &window, [&] { go_to_start(session, window, arguments); },
      Qt::SingleShotConnection);
  arguments.steps.empty() ? window.open(arguments.sources) : window.open_series(arguments.steps);
  window.show();
  if (detachment) detachment->release();
  return is_live ? QApplication::exec() : take_screenshot(session, window, arguments.screenshot);
}

}  // namespace
}  // namespace unpin::gui

int main(int argc, char** argv) try {
  QStringList words;
  for (const char* word : std::span(argv, argc)) words << word;
  const auto arguments = unpin::gui::parse(words);
  if (!arguments) return unpin::gui::complain(arguments.error());
  if (arguments->reply.empty()) return unpin::gui::run(*arguments);
  fmt::print("{}", arguments->reply);
  return 0;
} catch (const std::exception& unexpected) {
  std::fprintf(stderr, "unpin-viewer: %s\nPlease report this.\n", unexpected.what());
  return unpin::gui::kErrorStatus;
}
