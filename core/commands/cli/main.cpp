#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <vector>

#include "base/text.h"
#include "capture/target/local_process.h"
#include "commands/cli/command_line.h"
#include "commands/cli/status_line.h"

namespace unpin {
namespace {

volatile std::sig_atomic_t interrupt_requested = 0;

class InterruptibleStatus final : public StatusLine {
 public:
  InterruptibleStatus() : StatusLine(STDERR_FILENO) {
    struct sigaction action{};
    action.sa_handler = [](int) { interrupt_requested = 1; };
    action.sa_flags = static_cast<int>(SA_RESETHAND);  // a second Ctrl-C ends us at once
    ::sigaction(SIGINT, &action, nullptr);
  }

 private:
  bool interrupted() override { return interrupt_requested != 0; }
};

class Shell final : public Host {
 public:
  void print(std::string_view text) override {
    status_.clear();
    if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0)
      return;
    output_failed_ = true;
    print_error(fmt::format("Cannot write the report: {}.\nSend it elsewhere, or free some space.",
                            describe_errno(errno)));
  }

  void print_error(std::string_view message) override {
    status_.clear();
    std::fputs(fmt::format("unpin: {}\n", message).c_str(), stderr);
  }

  void remark(std::string_view line) override { status_.remark(line); }
  void announce(std::string_view line) override { status_.announce(line); }
  bool display(std::span<const std::string> lines) override { return status_.display(lines); }
  bool shows_colour() const override { return takes_colour(STDOUT_FILENO); }
  Progress& progress() override { return status_; }
  bool output_failed() const { return output_failed_; }

  Result<std::unique_ptr<Target>> open_process(std::optional<uint64_t> pid) override {
    return LocalProcess::open(pid.value_or(0), LocalProcess::StoppedBy::Us);
  }

 private:
  InterruptibleStatus status_;
  bool output_failed_ = false;
};

}  // namespace
}  // namespace unpin

int main(int argc, char** argv) {
  std::signal(SIGXFSZ,
              SIG_IGN);  // a file size limit is then an error, and the partial file is removed
  unpin::Shell shell;
  const unpin::ExitStatus status =
      unpin::run_command(std::vector<std::string>(argv + 1, argv + argc), shell);
  // Ending by the signal lets a calling script see the Ctrl-C and stop too.
  if (unpin::interrupt_requested != 0) std::raise(SIGINT);
  return unpin::raw(shell.output_failed() ? unpin::ExitStatus::Error : status);
}
