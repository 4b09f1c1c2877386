#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace unpin::device {

/// A process as a member of a distributed job.
struct JobProcess {
  bool is_visible = false;  // a process in another container is not
  std::string command;
  std::optional<uint64_t> rank;
  /// Nothing for a process that had no launcher, or whose environment we may not read.
  std::optional<bool> launcher_is_gone;
};

/// `root` is for tests.
JobProcess describe_job_process(uint64_t pid, const std::string& root = "");

}  // namespace unpin::device
