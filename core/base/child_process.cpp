#include "base/child_process.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <thread>

#include "base/file.h"
#include "base/text.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;
using Streams = std::array<File, 3>;

constexpr auto kPoll = 2ms, kGrace = 3000ms;

/// Ends the child when it is given up on.
class Child {
 public:
  Child(pid_t pid, int stop_signal) : pid_(pid), stop_signal_(stop_signal) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ == 0) return;
    ::kill(pid_, stop_signal_);
    for (auto waited = 0ms; waited < kGrace; waited += kPoll) {
      if (::waitpid(pid_, nullptr, WNOHANG) != 0) return;
      std::this_thread::sleep_for(kPoll);
    }
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  /// Its wait status; nothing if it ran out of time.
  std::optional<int> wait(std::chrono::milliseconds limit, std::string_view stage,
                          Progress& progress) {
    for (auto waited = 0ms; waited < limit; waited += kPoll) {
      progress.at(stage);
      int status = 0;
      if (::waitpid(pid_, &status, WNOHANG) != 0) {
        pid_ = 0;
        return status;
      }
      std::this_thread::sleep_for(kPoll);
    }
    return std::nullopt;
  }

 private:
  pid_t pid_;
  int stop_signal_;
};

std::string contents_of(const File& file) {
  std::string contents;
  ::lseek(file.descriptor(), 0, SEEK_SET);
  file.read_into(contents);
  return contents;
}

/// Returns an errno value.
int spawn(std::vector<std::string> command, const Streams& streams, pid_t& pid) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO})
    ::posix_spawn_file_actions_adddup2(&actions, streams[stream].descriptor(), stream);
  std::vector<char*> arguments(command.size() + 1);
  std::ranges::transform(command, arguments.begin(), [](std::string& word) { return word.data(); });
  const int error = ::posix_spawn(&pid, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

Error ChildProcess::Ending::as_error(std::string_view prefix, Error otherwise) const {
  const std::vector<std::string> lines = absl::StrSplit(errors, '\n', absl::SkipEmpty());
  for (size_t index = 0; index + 1 < lines.size(); ++index) {
    if (lines[index].starts_with(prefix))
      return {printable(lines[index].substr(prefix.size())), printable(lines[index + 1])};
  }
  if (!lines.empty()) otherwise.cause += " It said: " + shorten(printable(lines.front()), 200);
  return otherwise;
}

Result<ChildProcess::Ending> ChildProcess::run(Progress& progress) const {
  // Files in memory, unlike pipes, cannot fill up and block either side.
  Streams streams;
  for (File& stream : streams) stream = File(::memfd_create("unpin", MFD_CLOEXEC));
  if (!streams.back().is_open() || !streams[STDIN_FILENO].write(input))
    return fail(describe_errno(errno), "");
  ::lseek(streams[STDIN_FILENO].descriptor(), 0, SEEK_SET);

  pid_t pid = 0;
  if (const int error = spawn(command, streams, pid); error != 0)
    return fail(describe_errno(error), "");
  const std::optional<int> status = Child(pid, stop_signal).wait(time_limit, stage, progress);
  return Ending{.timed_out = !status,
                .succeeded = status == 0,
                .output = contents_of(streams[STDOUT_FILENO]),
                .errors = contents_of(streams[STDERR_FILENO])};
}

std::optional<std::string> find_program(std::string_view name, std::vector<std::string> folders) {
  const char* path = std::getenv("PATH");
  for (const auto folder :
       absl::StrSplit(path == nullptr ? "/usr/bin" : path, ':', absl::SkipEmpty())) {
    folders.emplace_back(folder);
  }
  for (const std::string& folder : folders) {
    std::string program = fmt::format("{}/{}", folder, name);
    if (::access(program.c_str(), X_OK) == 0) return program;
  }
  return std::nullopt;
}

}  // namespace unpin
