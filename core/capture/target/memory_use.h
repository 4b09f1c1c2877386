#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

namespace unpin {

struct MemoryUse {
  uint64_t used = 0;
  uint64_t limit = 0;
};

/// The process's resident memory, with the machine's memory as the limit.
MemoryUse resident_memory(pid_t pid);

/// Of each cgroup above the process that counts memory, innermost first. The page cache that the
/// kernel would drop rather than kill is left out. A group without a limit has the machine's.
/// `root` is for tests.
std::vector<MemoryUse> cgroup_memory(pid_t pid, const std::string& root = "");

}  // namespace unpin
