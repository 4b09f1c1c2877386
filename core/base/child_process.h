#pragma once

#include <chrono>
#include <csignal>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "base/result.h"

namespace unpin {

/// A program to run to its end.
struct ChildProcess {
  struct Ending {
    bool timed_out = false;
    bool succeeded = false;
    std::string output;
    std::string errors;

    /// What a failed program of ours printed: a cause after `prefix`, then a remedy.
    Error as_error(std::string_view prefix, Error otherwise) const;
  };

  std::vector<std::string> command;  // a path, then its arguments
  std::string_view input;
  std::string_view stage;  // for the progress
  std::chrono::milliseconds time_limit = std::chrono::milliseconds::max();
  int stop_signal = SIGKILL;  // sent when it runs out of time or the work is interrupted

  /// Fails, with the system's words as the cause and no remedy, only if it cannot be started.
  Result<Ending> run(Progress& progress) const;
};

/// The path of a program in one of `folders`, or else on the PATH.
std::optional<std::string> find_program(std::string_view name,
                                        std::vector<std::string> folders = {});

}  // namespace unpin
