#include "target/local_process.h"

#include <fmt/format.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "base/file.h"
#include "target/page_map.h"
#include "target/proc_files.h"
#include "target/ptrace_pause.h"

namespace unpin {
namespace {

// Past this much, most of a process is usually payload, which a copy would waste memory on.
constexpr uint64_t kMostCopied = uint64_t{2} << 30U;
// Listing the resident pages of a huge reservation would itself be a long pause.
constexpr uint64_t kMostListed = uint64_t{64} << 30U;

}  // namespace

Result<std::unique_ptr<Target>> LocalProcess::open(uint64_t pid, StoppedBy stopped_by,
                                                   std::vector<Registers> from_debugger) {
  if (pid == 0 || pid > INT_MAX || has_exited(static_cast<pid_t>(pid))) {
    return fail(fmt::format("There is no running process {}.", pid),
                "Find its id with `pgrep -af python`. A container has ids of its own.");
  }
  if (static_cast<pid_t>(pid) == ::getpid()) {
    return fail(fmt::format("Process {} is the one that unpin runs in.", pid),
                "Give the id of the Python process to inspect.");
  }
  return std::unique_ptr<Target>(std::make_unique<LocalProcess>(static_cast<pid_t>(pid), stopped_by,
                                                                std::move(from_debugger)));
}

Result<std::vector<Mapping>> LocalProcess::mappings() {
  const File file = File::open_for_reading(proc_path(pid_, "maps"));
  std::string maps;
  const bool read = file.is_open() && file.read_into(maps);
  if (has_exited(pid_)) return fail(exited_during_capture(pid_));
  if (!read) return fail(explain_refusal(Access::to(pid_)));
  return parse_maps(maps);
}

Result<size_t> LocalProcess::read(Address address, std::span<std::byte> into) {
  const iovec local{into.data(), into.size()};
  const iovec remote{std::bit_cast<void*>(address), into.size()};
  const ssize_t got = ::process_vm_readv(pid_, &local, 1, &remote, 1, 0);
  if (got >= 0) return static_cast<size_t>(got);
  if (errno == ESRCH) return fail(exited_during_capture(pid_));
  if (errno == EPERM || errno == ENOSYS) return fail(explain_refusal(Access::to(pid_)));
  return 0;
}

Result<std::unique_ptr<Pause>> LocalProcess::pause(Progress& progress) {
  if (stopped_by_ == StoppedBy::Debugger) return nullptr;
  return pause_with_ptrace(pid_, progress, registers_);
}

// The first reaches even a deleted file, but takes CAP_SYS_ADMIN. The second is for a container.
std::vector<std::string> LocalProcess::paths_to(const Mapping& mapping) const {
  const auto [start, end] = mapping.range;
  return {proc_path(pid_, fmt::format("map_files/{:x}-{:x}", raw(start), raw(end))),
          proc_path(pid_, "root") + mapping.file, mapping.file};
}

std::vector<AddressRange> LocalProcess::touched_pages(AddressRange range) {
  std::vector<AddressRange> touched;
  return PageMap(pid_).add_touched(range, touched) ? touched : std::vector{range};
}

std::optional<std::vector<AddressRange>> LocalProcess::changeable_ranges(
    std::span<const Mapping> mappings) {
  if (stopped_by_ == StoppedBy::Debugger) return std::nullopt;
  const std::string status = read_or_empty(proc_path(pid_, "status"));
  const uint64_t affordable = std::min(kMostCopied, spare_memory() / 2);
  if (proc_number(status, "RssAnon") * 1024 > affordable) return std::nullopt;

  PageMap pages(pid_, kMostListed);
  std::vector<AddressRange> ranges;
  for (const Mapping& mapping : mappings) {
    if (mapping.writable && !pages.add_touched(mapping.range, ranges)) return std::nullopt;
  }
  if (total_size(ranges) > affordable) return std::nullopt;
  return ranges;
}

}  // namespace unpin
