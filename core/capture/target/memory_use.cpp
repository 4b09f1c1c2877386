#include "capture/target/memory_use.h"

#include "base/file.h"
#include "capture/target/proc_files.h"

namespace unpin {
namespace {

uint64_t machine_memory(const std::string& root) {
  return proc_number(read_or_empty(root + "/proc/meminfo"), "MemTotal") * 1024;
}

}  // namespace

MemoryUse resident_memory(pid_t pid) {
  return {proc_number(read_or_empty(proc_path(live_thread_of(pid), "status")), "VmRSS") * 1024,
          machine_memory("")};
}

std::vector<MemoryUse> cgroup_memory(pid_t pid, const std::string& root) {
  const uint64_t machine = machine_memory(root);
  std::vector<MemoryUse> uses;
  for (const Cgroup& group : cgroups_of(std::to_string(pid), root)) {
    if (group.used == 0) continue;
    uses.push_back({group.used - std::min(group.used, group.inactive_cache),
                    group.limit == 0 ? machine : std::min(group.limit, machine)});
  }
  return uses;
}

}  // namespace unpin
