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
  Architecture architecture = kFallbackArchitecture;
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
  /// Takes the entry point and the page size from the process's auxiliary vector. The architecture
  /// must be set first.
  void take_auxiliary_vector(std::string_view vector);
};

/// In the result, mappings and extents are each ascending, apart, and within user space. Its
/// architecture is the one among `known` that the dump names.
Result<Dump> read_dump(const std::string& path,
                       std::span<const Architecture> known = kArchitectures);

Result<> read_elf_core(Dump& dump, std::span<const Architecture> known);
Result<> read_minidump(Dump& dump, std::span<const Architecture> known);

/// Names each of the dump's mappings after the one of `files` that overlaps it. A file that
/// overlaps none becomes a mapping of its own.
void add_files(Dump& dump, std::vector<Mapping> files);

}  // namespace unpin::dump
