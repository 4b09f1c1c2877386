#pragma once

#include <optional>
#include <string>
#include <vector>

#include "capture/dump/elf_format.h"
#include "capture/target/record_file.h"
#include "capture/target/target.h"

namespace unpin::dump {

/// The kernel allows a process 65,530 mappings unless told otherwise.
inline constexpr uint64_t kMostMappings = uint64_t{1} << 20U;

/// Memory whose contents are in the dump.
struct Extent {
  AddressRange range;
  uint64_t offset = 0;
};

/// What a core file or a minidump says of its process, whichever of the two it is.
struct Dump {
  std::string name;
  RecordFile file;
  uint64_t pid = 0;
  Address entry_point{};
  std::vector<Mapping> mappings;
  std::vector<Extent> extents;
  std::vector<Registers> threads;
  /// Below a thread's live stack, to the start of the page; nothing there matters. Ascending.
  std::vector<AddressRange> stack_margins;
  uint64_t intended_size = 0;  // more than the file has, if it was cut short
  bool lists_files = true;
  /// A core leaves out only what is as in its file. A minidump may leave out anything.
  bool omits_only_unchanged = true;

  /// Reads up to the first byte that is not in the dump.
  size_t read(Address address, std::span<std::byte> into) const;
  /// The parts of `range` that are in the dump.
  std::vector<Extent> extents_in(AddressRange range) const;
  uint64_t bytes_missing_from(AddressRange range) const;
  std::optional<FirstPage> first_page_at(Address image) const;

  tl::unexpected<Error> damaged(std::string_view how) const;
  /// From the process's auxiliary vector.
  void take_entry_point(std::string_view vector);
};

/// In the result, mappings and extents are each ascending, apart, and within user space.
Result<Dump> read_dump(const std::string& path);

Result<> read_elf_core(Dump& dump);
Result<> read_minidump(Dump& dump);

/// Gives each of `files` that no mapping overlaps one of its own, and its name to the others.
void add_files(std::vector<Mapping>& mappings, std::vector<Mapping> files);

}  // namespace unpin::dump
