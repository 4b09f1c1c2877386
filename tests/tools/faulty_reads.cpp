// Preloaded into unpin or LLDB to make reads of a process misbehave at a known moment.
//   FAULTY_READS=refuse   every read fails as it does under Yama
//   FAULTY_READS=no-file  /proc/PID/mem cannot be opened, as when it is another user's
//   FAULTY_READS=gate     the first read of a stopped target prints "stopped" to standard error and
//                         waits for a byte on standard input
//   FAULTY_READS=turns    the same each time that /proc/PID/mem is opened, as it is before each
//   look FAULTY_READS=die      the program is killed when it has written a file, as it calls fsync

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <string>

#include "memory_file.h"

struct iovec;

namespace {

bool is_trace_stopped(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream("/proc/" + std::to_string(pid) + "/stat"), stat);
  return stat.find(") t ") != std::string::npos;
}

void wait_at_gate() {
  std::fputs("stopped\n", stderr);
  std::getchar();
}

std::string_view chosen_mode() {
  const char* setting = std::getenv("FAULTY_READS");
  return setting == nullptr ? "" : setting;
}

// lldb-server inherits the library, but as the tracer it is allowed to read.
bool is_refused() {
  return chosen_mode() == "refuse" &&
         !std::string_view(program_invocation_short_name).starts_with("lldb-server");
}

std::atomic<pid_t> opened_process = 0;
std::atomic<int> opened_descriptor = -1;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
extern "C" __attribute__((visibility("default"))) int open(const char* path, int flags, int mode) {
  const pid_t pid = process_with_memory_at(path);
  if (pid != 0 && (is_refused() || chosen_mode() == "no-file")) {
    errno = EACCES;
    return -1;
  }
  if (pid != 0 && chosen_mode() == "turns") wait_at_gate();
  const int descriptor = static_cast<int>(syscall(SYS_openat, kWorkingFolder, path, flags, mode));
  if (pid != 0) opened_process = pid, opened_descriptor = descriptor;
  return descriptor;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved
extern "C" __attribute__((visibility("default"))) ssize_t pread(int descriptor, void* into,
                                                                size_t size, off_t offset) {
  static std::once_flag gate;
  if (chosen_mode() == "gate" && descriptor == opened_descriptor &&
      is_trace_stopped(opened_process))
    std::call_once(gate, wait_at_gate);
  return syscall(SYS_pread64, descriptor, into, size, offset);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's is reserved
extern "C" __attribute__((visibility("default"))) int fsync(int descriptor) {
  if (chosen_mode() == "die") std::raise(SIGKILL);
  return static_cast<int>(syscall(SYS_fsync, descriptor));
}

extern "C" __attribute__((visibility("default"))) ssize_t
process_vm_readv(pid_t pid, const iovec* local, unsigned long local_count, const iovec* remote,
                 unsigned long remote_count, unsigned long flags) noexcept {
  if (is_refused()) {
    errno = EPERM;
    return -1;
  }
  return syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
}
