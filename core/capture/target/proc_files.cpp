#include "capture/target/proc_files.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>
#include <sstream>

#include <absl/strings/str_split.h>
#include <filesystem>
#include "base/file.h"
#include "base/text.h"

namespace unpin {
namespace {

std::string proc_field(std::string_view contents, std::string_view name) {
  const std::string key = fmt::format("\n{}:", name);
  size_t start = contents.find(key);
  if (start == std::string_view::npos) return {};
  start = contents.find_first_not_of(" \t", start + key.size());
  if (start == std::string_view::npos) return {};
  return std::string(contents.substr(start, contents.find('\n', start) - start));
}

/// Counted from the end of the name in /proc/PID/stat, since the name may hold anything.
enum class StatField : uint8_t { Parent = 2, Flags = 7, StartTime = 20 };

uint64_t stat_field(pid_t pid, StatField field) {
  const std::string stat = read_or_empty(proc_path(pid, "stat"));
  const std::vector<std::string> fields = absl::StrSplit(stat.substr(stat.rfind(')') + 1), ' ');
  return fields.size() > raw(field) ? parse_number(fields[raw(field)]).value_or(0) : 0;
}

}  // namespace

std::string proc_path(pid_t pid, std::string_view file) {
  return fmt::format("/proc/{}/{}", pid, file);
}

uint64_t proc_number(std::string_view contents, std::string_view name) {
  return std::strtoull(proc_field(contents, name).c_str(), nullptr, 10);
}

bool thread_has_ended(pid_t thread) {
  const std::string state = proc_field(read_or_empty(proc_path(thread, "status")), "State");
  return state.empty() || state[0] == 'Z' || state[0] == 'X';
}

std::vector<pid_t> threads_of(pid_t pid) {
  std::vector<pid_t> threads;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(proc_path(pid, "task"), error), end;
       !error && entry != end; entry.increment(error))
    threads.push_back(
        static_cast<pid_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10)));
  return threads;
}

pid_t live_thread_of(pid_t pid) {
  if (!thread_has_ended(pid)) return pid;
  const std::vector<pid_t> threads = threads_of(pid);
  const auto live = std::ranges::find_if_not(threads, thread_has_ended);
  return live == threads.end() ? 0 : *live;
}

bool is_forked_copy(pid_t pid) {
  constexpr uint64_t kForkedWithoutExec = 0x40;
  return (stat_field(pid, StatField::Flags) & kForkedWithoutExec) != 0;
}

uint64_t start_time_ms(pid_t pid) {
  // A forked worker runs the code that its parent imported.
  while (is_forked_copy(pid)) {
    const auto parent = static_cast<pid_t>(stat_field(pid, StatField::Parent));
    if (read_or_empty(proc_path(parent, "cmdline")) != read_or_empty(proc_path(pid, "cmdline")))
      break;
    pid = parent;
  }
  const uint64_t ticks = stat_field(pid, StatField::StartTime);
  if (ticks == 0) return 0;
  const auto now_ms = [](clockid_t clock) {
    timespec time{};
    ::clock_gettime(clock, &time);
    return static_cast<uint64_t>(time.tv_sec * 1000 + time.tv_nsec / 1'000'000);
  };
  const uint64_t booted_at = now_ms(CLOCK_REALTIME) - now_ms(CLOCK_BOOTTIME);
  return booted_at + (ticks + 1) * 1000 / static_cast<uint64_t>(::sysconf(_SC_CLK_TCK));
}

bool is_plain_memory(std::string_view file) {
  const bool device =
      file.starts_with("/dev/") && !file.starts_with("/dev/shm/") && !file.starts_with("/dev/zero");
  return !device && !file.starts_with("[v") && !file.starts_with("anon_inode:");
}

std::vector<Mapping> parse_maps(std::string_view maps) {
  std::vector<Mapping> mappings;
  std::istringstream lines{std::string(maps)};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line);
    uint64_t start = 0;
    uint64_t end = 0;
    char dash = 0;
    std::string access;
    std::string device;
    Mapping mapping;
    fields >> std::hex >> start >> dash >> end >> access >> mapping.offset >> device >> std::dec >>
        mapping.inode;
    if (!fields || access.size() != 4 || access[0] != 'r' || access[3] != 'p') continue;
    std::getline(fields >> std::ws, mapping.file);
    // The list of a running process can change while it is read, and then repeat a range.
    const bool in_order = mappings.empty() || raw(mappings.back().range.end) <= start;
    if (!is_plain_memory(mapping.file) || !in_order || start >= end) continue;
    if (mapping.file.starts_with('[')) mapping.file.clear();
    mapping.range = {Address{start}, Address{end}};
    mapping.writable = access[1] == 'w';
    mappings.push_back(std::move(mapping));
  }
  return mappings;
}

std::vector<Cgroup> cgroups_of(std::string_view process, const std::string& root) {
  std::vector<Cgroup> groups;
  std::istringstream lines(read_or_empty(fmt::format("{}/proc/{}/cgroup", root, process)));
  for (std::string line; std::getline(lines, line);) {
    const bool is_v2 = line.starts_with("0::");
    if (!is_v2 && line.find(":memory:") == std::string::npos) continue;
    for (std::string group = line.substr(line.find(':', line.find(':') + 1) + 1) + "/";
         group.find('/') != std::string::npos;) {
      group.resize(group.rfind('/'));
      const std::string folder =
          fmt::format("{}/sys/fs/cgroup{}{}", root, is_v2 ? "" : "/memory", group);
      const auto number = [&](std::string_view v2, std::string_view v1) {
        const std::string text =
            read_or_empty(fmt::format("{}/memory.{}", folder, is_v2 ? v2 : v1));
        return std::strtoull(text.c_str(), nullptr, 10);
      };
      const std::string statistics = "\n" + read_or_empty(folder + "/memory.stat");
      const auto statistic = [&](std::string_view name) -> uint64_t {
        const std::string key = fmt::format("\n{}{} ", is_v2 ? "" : "total_", name);
        const size_t at = statistics.find(key);
        return at == std::string::npos ? 0
                                       : std::strtoull(&statistics[at + key.size()], nullptr, 10);
      };
      groups.push_back({folder, number("max", "limit_in_bytes"),
                        number("current", "usage_in_bytes"), statistic("inactive_file"),
                        statistic("active_file"), statistic(is_v2 ? "anon" : "rss"),
                        statistic("shmem")});
    }
  }
  return groups;
}

uint64_t spare_memory(const std::string& root) {
  uint64_t spare = proc_number(read_or_empty(root + "/proc/meminfo"), "MemAvailable") * 1024;
  for (const Cgroup& group : cgroups_of("self", root)) {
    // The kernel drops the page cache before it kills anything.
    const uint64_t used =
        group.used - std::min(group.used, group.inactive_cache + group.active_cache);
    if (group.limit != 0) spare = std::min(spare, group.limit - std::min(group.limit, used));
  }
  return spare;
}

Access Access::to(pid_t pid) {
  const std::string status = read_or_empty(proc_path(live_thread_of(pid), "status"));
  const std::string scope = read_or_empty("/proc/sys/kernel/yama/ptrace_scope");
  return {.pid = pid,
          .tracer = proc_number(status, "TracerPid"),
          .yama_scope = std::strtoull(scope.c_str(), nullptr, 10),
          .same_user = proc_number(status, "Uid") == ::geteuid()};
}

Error explain_refusal(const Access& access) {
  const auto refusal = [&](std::string_view why, std::string remedy) {
    return Error{fmt::format("No permission to inspect process {}: {}.", access.pid, why),
                 std::move(remedy)};
  };
  const std::string capability =
      "Run unpin with sudo or with CAP_SYS_PTRACE (in a container: --cap-add=SYS_PTRACE)";
  if (access.tracer != 0) {
    return refusal(fmt::format("process {} is already tracing it", access.tracer),
                   "Detach that debugger, or if it is LLDB, load the plugin there.");
  }
  if (access.yama_scope >= 3) {
    return refusal("Yama's ptrace_scope is 3, which forbids all tracing",
                   "Lower kernel.yama.ptrace_scope in /etc/sysctl.d and reboot.");
  }
  if (!access.same_user) return refusal("it belongs to another user", capability + ".");
  if (access.yama_scope > 0) {
    return refusal(fmt::format("Yama's ptrace_scope is {}", access.yama_scope),
                   capability + ", or run `sudo sysctl kernel.yama.ptrace_scope=0`.");
  }
  return refusal("the kernel refused (a seccomp filter, or a target that is not dumpable)",
                 capability + ".");
}

Error exited_during_capture(pid_t pid) {
  return {fmt::format("Process {} exited during the capture.", pid),
          "Run it again, and keep it alive until unpin has finished reading."};
}

}  // namespace unpin
