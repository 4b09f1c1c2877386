#include "formats/graphviz.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/file.h"
#include "base/text.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;

constexpr auto kTimeLimit = 60s;
constexpr std::string_view kWithoutGraphviz = "or use --format dot, which needs no Graphviz.";

/// Ends the child when it is given up on.
class Child {
 public:
  explicit Child(pid_t pid) : pid_(pid) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (pid_ == 0) return;
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  /// Its wait status; nothing if it ran out of time.
  std::optional<int> wait(Progress& progress) {
    for (auto waited = 0ms; waited < kTimeLimit; waited += 5ms) {
      progress.at("drawing");
      int status = 0;
      if (::waitpid(pid_, &status, WNOHANG) != 0) {
        pid_ = 0;
        return status;
      }
      std::this_thread::sleep_for(5ms);
    }
    return std::nullopt;
  }

 private:
  pid_t pid_;
};

std::string contents_of(const File& file) {
  std::string contents;
  ::lseek(file.descriptor(), 0, SEEK_SET);
  file.read_into(contents);
  return contents;
}

}  // namespace

Result<std::string> find_graphviz() {
  const char* path = std::getenv("PATH");
  const std::vector<std::string> folders =
      absl::StrSplit(path == nullptr ? "/usr/bin" : path, ':', absl::SkipEmpty());
  for (const std::string& folder : folders) {
    if (std::string program = folder + "/dot"; ::access(program.c_str(), X_OK) == 0) return program;
  }
  return fail("Graphviz's `dot` is not on the PATH.",
              fmt::format("Install it (`sudo apt install graphviz`), {}", kWithoutGraphviz));
}

Result<std::string> render_with_graphviz(const std::string& graph, const std::string& format,
                                         Progress& progress) {
  Result<std::string> program = find_graphviz();
  if (!program) return program;
  const auto failed = [&](std::string_view why) {
    return fail(
        fmt::format("{} failed: {}.", *program, why),
        fmt::format("Draw one finding with --finding, reinstall Graphviz, {}", kWithoutGraphviz));
  };
  // Files in memory, unlike pipes, cannot fill up and block either side.
  std::array<File, 3> streams;
  for (File& stream : streams) stream = File(::memfd_create("unpin-dot", MFD_CLOEXEC));
  if (!streams.back().is_open() || !streams[STDIN_FILENO].write(graph))
    return failed(describe_errno(errno));
  ::lseek(streams[STDIN_FILENO].descriptor(), 0, SEEK_SET);

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    ::posix_spawn_file_actions_adddup2(&actions, streams[stream].descriptor(), stream);
  }
  std::string format_flag = "-T" + format;
  std::string resolution = "-Gdpi=144";
  const std::array<char*, 4> arguments{program->data(), format_flag.data(),
                                       format == "png" ? resolution.data() : nullptr, nullptr};
  pid_t pid = 0;
  const int error =
      ::posix_spawn(&pid, program->c_str(), &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return failed(describe_errno(error));

  const std::optional<int> status = Child(pid).wait(progress);
  if (!status) return failed(fmt::format("no layout after {} s", kTimeLimit.count()));
  std::string picture = contents_of(streams[STDOUT_FILENO]);
  if (*status == 0 && !picture.empty()) return picture;
  const std::string complaint = contents_of(streams[STDERR_FILENO]);
  return failed(complaint.empty()
                    ? "it drew nothing"
                    : shorten(printable(complaint.substr(0, complaint.find('\n'))), 200));
}

}  // namespace unpin
