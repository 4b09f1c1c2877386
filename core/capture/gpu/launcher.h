#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace unpin::gpu {

/// What /proc shows of a process. Its name is empty if there is none. `root` is for tests.
struct ProcEntry {
  ProcEntry(const std::string& root, uint64_t id);

  std::string file(std::string_view name) const;
  /// The first of these variables that it was started with, if that is a number.
  std::optional<uint64_t> first_of(std::span<const std::string_view> variables) const;

  uint64_t pid;
  std::string folder;
  std::string name;
  std::string command;
  std::string environment;
  uint64_t parent = 0;
  uint64_t session = 0;
};

/// Whether another process has adopted a worker. The kernel does not say, and any process can be
/// one that adopts, so the parent is held against what the worker's kind of launcher must have.
/// Nothing if the process is no worker, or if there is no evidence either way.
std::optional<bool> is_launcher_gone(const ProcEntry& worker, const std::string& root);

}  // namespace unpin::gpu
