// Preloaded to impose the rule of Yama's ptrace_scope=1 on a kernel without it: a process may read
// only its descendants, and those that have named it or an ancestor by PR_SET_PTRACER. The grants
// are files in the folder YAMA_GRANTS.

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <string>

#include "memory_file.h"

struct iovec;

namespace {

constexpr int kSetPtracer = 0x59616D61;

std::string grant_of(pid_t pid) {
  const char* folder = std::getenv("YAMA_GRANTS");
  return (folder == nullptr ? "." : folder) + ("/" + std::to_string(pid));
}

bool descends_from(pid_t pid, long ancestor) {
  while (pid > 0 && pid != ancestor) {
    std::string stat;
    std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat);
    pid = stat.empty() ? 0 : std::stoi(stat.substr(stat.rfind(')') + 4));
  }
  return pid > 0;
}

bool may_read(pid_t pid) {
  long admitted = 0;
  std::ifstream(grant_of(pid)) >> admitted;
  return admitted == -1 || descends_from(pid, getpid()) || descends_from(getpid(), admitted);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int open(const char* path, int flags, int mode) {
  if (const pid_t pid = process_with_memory_at(path); pid != 0 && !may_read(pid)) {
    errno = EACCES;
    return -1;
  }
  return static_cast<int>(syscall(SYS_openat, kWorkingFolder, path, flags, mode));
}

extern "C" __attribute__((visibility("default"))) int prctl(int option, long second, long third,
                                                            long fourth, long fifth) noexcept {
  if (option == kSetPtracer) std::ofstream(grant_of(getpid())) << second;
  return static_cast<int>(syscall(SYS_prctl, option, second, third, fourth, fifth));
}

extern "C" __attribute__((visibility("default"))) ssize_t
process_vm_readv(pid_t pid, const iovec* local, unsigned long local_count, const iovec* remote,
                 unsigned long remote_count, unsigned long flags) noexcept {
  if (!may_read(pid)) {
    errno = EPERM;
    return -1;
  }
  return syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
}
