#pragma once

#include <array>
#include <csignal>
#include <memory>

#include "launch/agent.h"

namespace unpin {

/// A program that runs as if the shell had started it: it has our streams, and gets the signals
/// that are sent to us. There is one at a time.
class Program {
 public:
  static Result<std::unique_ptr<Program>> start(std::vector<std::string> command,
                                                Environment environment);
  Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  /// It leaves a program that still runs alone. If Ctrl-C ended the program, that is raised here.
  ~Program();

  pid_t pid() const { return pid_; }
  /// Its wait status, once it has ended.
  std::optional<int> ending();

 private:
  static constexpr std::array kPassedOn{SIGINT,  SIGTERM, SIGHUP, SIGQUIT,
                                        SIGUSR1, SIGUSR2, SIGALRM};

  pid_t pid_ = 0;
  std::optional<int> ending_;
  std::array<struct sigaction, kPassedOn.size()> previous_{};
};

}  // namespace unpin
