// Opens a snapshot in the real window and prints, for each thing that a user waits for, its name
// and the seconds until it was painted. scripts/lib/bench_viewer.py runs it.
#include <fmt/format.h>

#include <QScrollBar>
#include <QWindow>
#include <chrono>

#include "app/main_window.h"
#include "app/start_up.h"

namespace unpin::gui {
namespace {

using Clock = std::chrono::steady_clock;

class Stopwatch {
 public:
  Stopwatch(Session& session, MainWindow& window) : session_(session), window_(window) {}

  void time(std::string_view name, const std::function<void()>& action,
            Clock::time_point start = Clock::now()) const {
    action();
    while (!session_.jobs().is_idle() || !window_.windowHandle()->isExposed())
      QApplication::processEvents(QEventLoop::WaitForMoreEvents);
    QApplication::processEvents();
    window_.repaint();
    fmt::print("{}\t{}\n", name, std::chrono::duration<double>(Clock::now() - start).count());
  }

 private:
  Session& session_;
  MainWindow& window_;
};

/// False unless every finding was drawn.
bool time_findings(const Stopwatch& watch, Session& session, MainWindow& window) {
  const size_t findings = session.findings()->report.findings.size();
  for (size_t step = 1; step <= findings; ++step) {
    watch.time("select another finding", [&] { session.select(step % findings); });
    if (window.graph().view().pieces().empty()) return false;
    watch.time("cut an edge", [&] { session.toggle_fix(0); });
    session.history().undo();
  }
  watch.time("search", [&] { window.findChild<QLineEdit*>("search")->setText("sample"); });
  return findings > 1;
}

bool time_table(const Stopwatch& watch, MainWindow& window) {
  auto* table = window.findChild<QTableView*>("tensors");
  watch.time("list the tensors", [&] { window.show_tab("tensors"); });
  const int rows = table->model()->rowCount();
  for (int page = 0; page < 50; ++page)
    watch.time("scroll", [&] { table->verticalScrollBar()->setValue(rows / 50 * page); });
  watch.time("sort by text", [&] { table->sortByColumn(kTensorColumns - 1, Qt::AscendingOrder); });
  watch.time("sort by bytes", [&] { table->sortByColumn(0, Qt::DescendingOrder); });
  watch.time("filter", [&] { window.findChild<QLineEdit*>("filter")->setText("float32 77"); });
  return rows >= 1'000'000 && table->model()->rowCount() > 0;
}

}  // namespace
}  // namespace unpin::gui

/// Takes "findings" or "table", a file, and the monotonic nanoseconds at which it was started.
int main(int argc, char** argv) {
  using namespace unpin::gui;
  if (argc != 4) return kErrorStatus;
  const auto application = start_application(true);
  Session session;
  MainWindow window(session, {.remembers = false});
  const Stopwatch watch(session, window);
  const auto open = [&] {
    window.open({{argv[2]}});
    window.show();
  };
  watch.time("first finding, from the start", open,
             Clock::time_point(std::chrono::nanoseconds(std::atoll(argv[3]))));
  if (window.graph().view().pieces().empty()) return 1;

  // How long the window ever goes without answering.
  Clock::duration longest{};
  Clock::time_point last = Clock::now();
  QTimer heartbeat;
  QObject::connect(&heartbeat, &QTimer::timeout, [&] {
    longest = std::max(longest, Clock::now() - last);
    last = Clock::now();
  });
  heartbeat.start(2);
  const bool is_whole = std::string_view(argv[1]) == "table"
                            ? time_table(watch, window)
                            : time_findings(watch, session, window);
  fmt::print("longest stall of the window\t{}\n", std::chrono::duration<double>(longest).count());
  return is_whole ? 0 : 1;
}
