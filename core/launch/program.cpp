#include "launch/program.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"
#include "launch/process_tree.h"

namespace unpin {
namespace {

volatile std::sig_atomic_t receiver = 0;
volatile std::sig_atomic_t was_interrupted = 0;
volatile std::sig_atomic_t was_asked_to_end = 0;

void pass_on(int signal, siginfo_t* info, void* /*context*/) {
  const int saved = errno;
  if (signal == SIGINT) was_interrupted = 1;
  if (signal != SIGUSR1 && signal != SIGUSR2 && signal != SIGALRM) was_asked_to_end = 1;
  // What a terminal sends has gone to the whole process group already.
  if (receiver != 0 && info->si_code != SI_KERNEL && info->si_pid != receiver)
    ::kill(receiver, signal);
  errno = saved;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

Program::Program() {
  was_interrupted = 0;
  was_asked_to_end = 0;
  std::signal(SIGCHLD, SIG_DFL);  // if it is ignored, the status is lost
  struct sigaction action{};
  action.sa_sigaction = pass_on;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (size_t index = 0; index < kPassedOn.size(); ++index) {
    ::sigaction(kPassedOn[index], nullptr, &previous_[index]);
    // The program inherits what is ignored, as under nohup.
    if (previous_[index].sa_handler != SIG_IGN) ::sigaction(kPassedOn[index], &action, nullptr);
  }
}

Program::~Program() {
  receiver = 0;
  for (size_t index = 0; index < kPassedOn.size(); ++index)
    ::sigaction(kPassedOn[index], &previous_[index], nullptr);
  if (was_interrupted != 0 && ending_ && WIFSIGNALED(*ending_) && WTERMSIG(*ending_) == SIGINT)
    std::raise(SIGINT);
}

Result<std::unique_ptr<Program>> Program::start(std::vector<std::string> command,
                                                Environment environment, Redirection streams) {
  auto program = std::make_unique<Program>();
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    const int other = stream == STDIN_FILENO ? streams.input : streams.output;
    if (other >= 0) ::posix_spawn_file_actions_adddup2(&actions, other, stream);
  }
  const int error = ::posix_spawnp(&program->pid_, command.front().c_str(), &actions, nullptr,
                                   pointers_to(command).data(), pointers_to(environment).data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return fail(fmt::format("Cannot run '{}': {}.", command.front(), describe_errno(error)),
                "Give the interpreter first, as in `-- python3 repro.py`.");
  }
  receiver = program->pid_;
  return program;
}

bool Program::was_told_to_stop() { return was_asked_to_end != 0; }

void Program::kill_with_children() const {
  if (ending_) return;
  for (const NamedProcess& process : name_tree(pid_, [](pid_t) { return true; }))
    ::kill(process.pid, SIGKILL);
}

std::optional<int> Program::ending() {
  int status = 0;
  if (!ending_ && ::waitpid(pid_, &status, WNOHANG) == pid_ && !WIFSTOPPED(status)) {
    receiver = 0;
    ending_ = status;
  }
  return ending_;
}

}  // namespace unpin
