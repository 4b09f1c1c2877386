#pragma once

#include <array>
#include <csignal>
#include <memory>

#include "launch/agent.h"

namespace unpin {

/// Descriptors to take the place of our own streams; -1 leaves one as it is.
struct Redirection {
  int input = -1;
  int output = -1;  // for errors too
};

/// A program that runs as if the shell had started it: it has our streams, and gets the signals
/// that are sent to us. There is one at a time.
class Program {
 public:
  static Result<std::unique_ptr<Program>> start(std::vector<std::string> command,
                                                Environment environment, Redirection streams = {});
  /// Whether we were sent a signal that asks for an end, such as Ctrl-C, while the last one ran.
  static bool was_told_to_stop();
  Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  /// It leaves a program that still runs alone. If Ctrl-C ended the program, that is raised here.
  ~Program();

  pid_t pid() const { return pid_; }
  /// Its wait status, once it has ended.
  std::optional<int> ending();
  void kill_with_children() const;

 private:
  static constexpr std::array kPassedOn{SIGINT,  SIGTERM, SIGHUP, SIGQUIT,
                                        SIGUSR1, SIGUSR2, SIGALRM};

  pid_t pid_ = 0;
  std::optional<int> ending_;
  std::array<struct sigaction, kPassedOn.size()> previous_{};
};

}  // namespace unpin
