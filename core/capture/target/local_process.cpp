#include "capture/target/local_process.h"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstdlib>

#include "base/file.h"
#include "base/parallel.h"
#include "capture/target/memory_use.h"
#include "capture/target/page_map.h"
#include "capture/target/proc_files.h"
#include "capture/target/ptrace_pause.h"
#include "capture/target/ranges.h"
#include "capture/target/record_file.h"

namespace unpin {
namespace {

/// Equal amounts of address space, for threads to take.
std::vector<std::vector<AddressRange>> shares_of(std::span<const AddressRange> ranges) {
  constexpr uint64_t kShare = uint64_t{64} << 20U, kMostShares = 64;
  const uint64_t share = raw(round_up(Address{kShare + total_size(ranges) / kMostShares}, kShare));
  std::vector<std::vector<AddressRange>> shares;
  uint64_t room = 0;
  for (AddressRange rest : ranges) {
    while (rest.size() != 0) {
      if (room == 0) {
        shares.emplace_back();
        room = share;
      }
      const AddressRange part{rest.start, rest.start + std::min(room, rest.size())};
      shares.back().push_back(part);
      room -= part.size();
      rest.start = part.end;
    }
  }
  return shares;
}

Architecture architecture_of_process(pid_t pid) {
  const auto program = RecordFile(proc_path(pid, "exe")).record<Elf64_Ehdr>(0);
  // The process shares our kernel, and so our page size.
  return architecture_of(program)
      .value_or(kFallbackArchitecture)
      .with_page_size(static_cast<uint64_t>(::sysconf(_SC_PAGESIZE)));
}

}  // namespace

LocalProcess::LocalProcess(pid_t pid, StoppedBy stopped_by, std::vector<Registers> from_debugger)
    : pid_(pid),
      thread_(live_thread_of(pid)),
      memory_(File::open_for_reading(proc_path(thread_, "mem"))),
      architecture_(architecture_of_process(thread_)),
      stopped_by_(stopped_by),
      registers_(std::move(from_debugger)) {}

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
  thread_ = live_thread_of(pid_);
  const File file = File::open_for_reading(proc_path(thread_, "maps"));
  std::string maps;
  const bool read = file.is_open() && file.read_into(maps);
  if (has_exited(pid_)) return fail(exited_during_capture(pid_));
  if (!read) return fail(explain_refusal(Access::to(pid_)));
  std::vector<Mapping> all = parse_maps(maps);
  anonymous_.clear();
  for (const Mapping& mapping : all) {
    if (mapping.inode == 0) anonymous_.push_back(mapping.range);
  }
  anonymous_ = joined(anonymous_);
  return all;
}

bool LocalProcess::is_forked() const { return is_forked_copy(pid_); }

uint64_t LocalProcess::resident_bytes() const { return resident_memory(pid_).used; }

std::optional<std::string> LocalProcess::side_effect() const {
  if (memory_.is_open()) return std::nullopt;
  return fmt::format(
      "{} could not be opened, so the process was read in a way that copies any pages that it "
      "shares since a fork. Run unpin as its owner, or as root.",
      proc_path(pid_, "mem"));
}

Result<size_t> LocalProcess::read(Address address, std::span<std::byte> into) {
  if (!memory_.is_open()) return read_with_system_call(address, into);
  const ssize_t got =
      ::pread(memory_.descriptor(), into.data(), into.size(), static_cast<off_t>(raw(address)));
  // An unreadable page is an error, so an end of file means that all the memory is gone.
  if (got == 0 && !into.empty()) return fail(exited_during_capture(pid_));
  return static_cast<size_t>(std::max<ssize_t>(got, 0));
}

// A sandbox may refuse the call, and the call refuses pages that the process itself may not read.
Result<size_t> LocalProcess::read_unshared(Address address, std::span<std::byte> into) {
  return read_with_system_call(address, into) == into.size() ? into.size() : read(address, into);
}

// CAP_SYS_PTRACE allows this call on another user's process, but does not open that user's files.
Result<size_t> LocalProcess::read_with_system_call(Address address,
                                                   std::span<std::byte> into) const {
  const iovec local{into.data(), into.size()};
  const iovec remote{std::bit_cast<void*>(address), into.size()};
  const ssize_t got = ::process_vm_readv(thread_, &local, 1, &remote, 1, 0);
  if (got >= 0) return static_cast<size_t>(got);
  if (errno == ESRCH) return fail(exited_during_capture(pid_));
  if (errno == EPERM || errno == ENOSYS) return fail(explain_refusal(Access::to(pid_)));
  return 0;
}

Result<std::unique_ptr<Pause>> LocalProcess::pause(Progress& progress) {
  if (stopped_by_ == StoppedBy::Debugger) return nullptr;
  return pause_with_ptrace(pid_, architecture_, progress, registers_);
}

// The first reaches even a deleted file, but takes CAP_SYS_ADMIN. The second is for a container.
std::vector<std::string> LocalProcess::paths_to(const Mapping& mapping) const {
  const auto [start, end] = mapping.range;
  return {proc_path(thread_, fmt::format("map_files/{:x}-{:x}", raw(start), raw(end))),
          proc_path(thread_, "root") + mapping.file, mapping.file};
}

std::vector<AddressRange> LocalProcess::touched_pages(AddressRange range) {
  std::vector<AddressRange> touched;
  return PageMap(thread_, architecture_.page_size).add_touched(range, touched) ? touched
                                                                               : std::vector{range};
}

bool LocalProcess::is_blind_to_pages() const {
  return !PageMap(thread_, architecture_.page_size).exists();
}

std::optional<std::vector<AddressRange>> LocalProcess::pages_to_copy(
    std::span<const AddressRange> ranges) {
  const std::vector<std::vector<AddressRange>> shares = shares_of(ranges);
  PageMap pages(thread_, architecture_.page_size, PageMap::kMostListedInAPause);
  std::vector<std::vector<AddressRange>> found(shares.size());
  std::atomic<bool> is_known = true;
  in_parallel(shares.size(), [&](size_t index) {
    for (const AddressRange& part : shares[index]) {
      const bool is_anonymous = total_size(parts_within(part, anonymous_)) == part.size();
      if (!pages.add_touched(part, found[index], PageMap::Anonymous{is_anonymous}))
        is_known = false;
    }
  });
  std::vector<AddressRange> touched;
  for (const auto& each : found) touched.insert(touched.end(), each.begin(), each.end());
  return is_known ? std::optional(joined(touched)) : std::nullopt;
}

bool LocalProcess::read_from_file(const Mapping& mapping, Address page, std::span<std::byte> into) {
  const auto offset = static_cast<off_t>(mapping.offset + (raw(page) - raw(mapping.range.start)));
  return std::ranges::any_of(paths_to(mapping), [&](const std::string& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_ino != mapping.inode)
      return false;
    const File file = File::open_for_reading(path);
    return ::pread(file.descriptor(), into.data(), into.size(), offset) == std::ssize(into);
  });
}

}  // namespace unpin
