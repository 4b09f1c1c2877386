// Preloaded into unpin or LLDB to make process_vm_readv misbehave at a known moment.
//   FAULTY_READS=refuse   every read fails as it does under Yama
//   FAULTY_READS=gate     the first read of a stopped target prints "stopped" to standard error and
//                         waits for a byte on standard input
//   FAULTY_READS=die      the program is killed when it has written a file, as it calls fsync

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <string>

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

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's is reserved
extern "C" __attribute__((visibility("default"))) int fsync(int descriptor) {
  if (chosen_mode() == "die") std::raise(SIGKILL);
  return static_cast<int>(syscall(SYS_fsync, descriptor));
}

extern "C" __attribute__((visibility("default"))) ssize_t
process_vm_readv(pid_t pid, const iovec* local, unsigned long local_count, const iovec* remote,
                 unsigned long remote_count, unsigned long flags) noexcept {
  const std::string_view mode = chosen_mode();
  // lldb-server inherits the library, but as the tracer it is allowed to read.
  if (mode == "refuse" &&
      !std::string_view(program_invocation_short_name).starts_with("lldb-server")) {
    errno = EPERM;
    return -1;
  }
  static std::once_flag gate;
  if (mode == "gate" && is_trace_stopped(pid)) std::call_once(gate, wait_at_gate);
  return syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
}
