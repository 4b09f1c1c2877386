#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "capture/target/target.h"

namespace unpin {

/// Anonymous pages that are in memory, and alike in how they are shared.
struct ResidentRun {
  AddressRange range;
  bool is_exclusive = true;
  bool is_copied = false;  // exclusive, at an address where the parent of a fork has a page too
};

/// A mapping that has resident pages.
struct ResidentMapping {
  enum class Backing : uint8_t { Anonymous, SharedMemory, File, Device };

  AddressRange range;
  Backing backing = Backing::Anonymous;
  std::string name;  // a path, or what the kernel has in brackets
  bool is_executable = false;
  bool follows_guard = false;  // as the stack of a thread does
  uint64_t resident_bytes = 0;
  uint64_t proportional_bytes = 0;
  uint64_t anonymous_bytes = 0;  // a part of `resident_bytes`, and all that `runs` cover
  /// What a page that is not exclusive adds to Rss and to Pss. The kernel's one page of zeros looks
  /// like such a page, and adds nothing.
  double resident_share = 1;
  double proportional_share = 1;
  std::vector<ResidentRun> runs;
};

/// Which of a process's pages are in memory.
struct Residency {
  std::vector<ResidentMapping> mappings;    // ascending
  std::vector<AddressRange> shared_memory;  // likewise, resident or not
  uint64_t swapped_bytes = 0;
  uint64_t lazy_free_bytes = 0;
  bool is_from_kernel = false;
  bool is_estimated = false;  // the kernel gave only a total for each mapping

  uint64_t bytes_in(AddressRange range) const;
  /// The mappings of which the kernel says that no other process has a page, ascending.
  std::vector<AddressRange> unshared() const;
};

/// From smaps and pagemap. Nothing if they cannot be read.
std::optional<Residency> read_residency(pid_t pid, uint64_t page_size);

/// For a target that no kernel answers for: every page that it has written counts as resident.
Residency assume_residency(Target& target, std::span<const Mapping> mappings);

/// The bytes of the shared memory that the process has descriptors of, mapped or not.
uint64_t open_shared_memory(pid_t pid);

}  // namespace unpin
