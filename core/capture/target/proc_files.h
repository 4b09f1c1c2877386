#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "capture/target/target.h"

namespace unpin {

std::string proc_path(pid_t pid, std::string_view file);

/// The number after "`name`:" in a file such as /proc/PID/status; 0 when it is absent.
uint64_t proc_number(std::string_view contents, std::string_view name);

/// Whether the thread is gone or a zombie.
bool thread_has_ended(pid_t thread);

std::vector<pid_t> threads_of(pid_t pid);

/// A thread of the process that has not ended, or 0. Once the first thread has, /proc/PID shows no
/// memory, and only the folder of another thread does.
pid_t live_thread_of(pid_t pid);

inline bool has_exited(pid_t pid) { return live_thread_of(pid) == 0; }

/// Whether the process came from a fork, and has not called exec since.
bool is_forked_copy(pid_t pid);

/// When the process, or the one that it is a forked copy of, was started: in milliseconds since
/// 1970, and up to one clock tick late. 0 if that cannot be read.
uint64_t start_time_ms(pid_t pid);

/// Whether memory that is backed by this file can be read with no effect on a device.
bool is_plain_memory(std::string_view file);

/// The readable, private, plain mappings in the text of /proc/PID/maps.
std::vector<Mapping> parse_maps(std::string_view maps);

struct Cgroup {
  std::string folder;
  uint64_t limit = 0;  // 0 when it has none
  uint64_t used = 0;
  uint64_t inactive_cache = 0;  // these two are page cache, and parts of `used`
  uint64_t active_cache = 0;
  uint64_t anonymous = 0;  // and so are these
  uint64_t shared = 0;
};

/// The memory cgroups above a process, innermost first. `process` is an id or "self".
std::vector<Cgroup> cgroups_of(std::string_view process, const std::string& root);

/// Memory that we can take without bringing on the out-of-memory killer, whose likely victim is the
/// target: the least that the machine and each of our cgroups have left. `root` is for tests.
uint64_t spare_memory(const std::string& root = "");

/// What decides whether one process may inspect another.
struct Access {
  pid_t pid = 0;
  uint64_t tracer = 0;
  uint64_t yama_scope = 0;
  bool same_user = true;

  static Access to(pid_t pid);
};

/// Says why the kernel refused, and what would help.
Error explain_refusal(const Access& access);

Error exited_during_capture(pid_t pid);

}  // namespace unpin
