#include "commands/verbs/screened_snapshot.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analysis/growth/fingerprint.h"
#include "base/file.h"
#include "base/text.h"
#include "commands/delivery.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

struct NotWanted : std::exception {};
struct TooLate : std::exception {};

/// Runs in a process of its own, which the test does not have among its children.
class Screening {
 public:
  Screening(const Request& request, Host& host, File to_parent)
      : request_(request), host_(host), to_parent_(std::move(to_parent)) {}

  Result<> run() && {
    try {
      return host_.open_process(request_.pid).and_then([&](const auto& target) {
        return screen(*target);
      });
    } catch (const TooLate&) {
      host_.print("late\n");
    } catch (const NotWanted&) {  // NOLINT(bugprone-empty-catch): there is nothing to save
    }
    return {};
  }

 private:
  Result<> screen(Target& target) {
    const CaptureOptions options{.accounts_for_host = false,
                                 .on_release = [&] { release(); },
                                 .on_retry =
                                     [&] {
                                       if (is_released()) throw TooLate();
                                     },
                                 .preview = [&](const Preview& preview) { summarise(preview); }};
    const uint64_t children = count_python_children(target);
    Result<Snapshot> snapshot = capture(target, host_.progress(), options);
    if (!snapshot) return fail(snapshot.error());
    snapshot->process.python_children = children;
    release();
    offer();
    return save_snapshot(*snapshot, request_.output, host_.progress()).map([&](uint64_t) {
      host_.print("saved\n");
    });
  }

  void summarise(const Preview& preview) {
    summary_ = fmt::format(
        "fingerprint {:016x} {}\n",
        fingerprint_of(preview.draft, request_.only, preview.cached_names, host_.progress()),
        request_.only == Only::Objects ? preview.native_bytes : 0);
    if (is_released()) offer();
  }

  bool is_released() const { return !to_parent_.is_open(); }
  void release() {
    if (!is_released()) std::exchange(to_parent_, File()).write("y");
  }

  void offer() {
    if (std::exchange(has_offered_, true)) return;
    if (summary_.empty()) throw TooLate();
    host_.print(summary_);
    char answer = 0;
    if (::read(STDIN_FILENO, &answer, 1) != 1 || answer != 'y') throw NotWanted();
  }

  const Request& request_;
  Host& host_;
  File to_parent_;
  std::string summary_;
  bool has_offered_ = false;
};

}  // namespace

Result<ExitStatus> run_screened_snapshot(const Request& request, Host& host) {
  if (!request.pid || host.debuggee() != nullptr)
    return fail("--screen is about a running process.", "Give --pid PID, in a shell.");
  std::array<int, 2> ends{-1, -1};
  const pid_t child = ::pipe(ends.data()) == 0 ? ::fork() : -1;
  const int error = errno;
  const File from_child(ends[0]);
  File to_parent(ends[1]);
  if (child < 0)
    return fail(fmt::format("Cannot start a process: {}.", describe_errno(error)),
                "Free some memory, or raise `ulimit -u`.");
  if (child == 0)
    return Screening(request, host, std::move(to_parent)).run().map([] {
      return ExitStatus::Done;
    });
  to_parent = File();
  std::string word;
  if (from_child.read_into(word, 1) && !word.empty()) return ExitStatus::Done;
  ::waitpid(child, nullptr, 0);
  return ExitStatus::Error;
}

}  // namespace unpin
