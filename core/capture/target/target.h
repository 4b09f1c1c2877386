#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <chrono>
#include "base/ids.h"
#include "base/progress.h"
#include "base/result.h"
#include "capture/arch/architecture.h"

namespace unpin {

struct AddressRange {
  Address start;
  Address end;
  uint64_t size() const { return raw(end) - raw(start); }
  bool contains(Address address) const { return start <= address && address < end; }
};

inline uint64_t total_size(std::span<const AddressRange> ranges) {
  uint64_t bytes = 0;
  for (const AddressRange& range : ranges) bytes += range.size();
  return bytes;
}

/// Readable memory that is private to the target. Device and shared mappings are never listed.
struct Mapping {
  AddressRange range;
  bool writable = false;
  std::string file;     // empty for anonymous memory
  uint64_t offset = 0;  // in the file
  uint64_t inode = 0;   // 0 when it is not known
};

/// What a stopped thread holds outside memory.
struct Registers {
  uint64_t thread = 0;
  Address stack_pointer{};
  std::vector<Address> values;
};

/// A core file or a minidump.
struct DumpFile {
  std::string path;
  uint64_t written_at = 0;  // in Unix time
};

/// Keeps a target still; it runs on when this is destroyed.
class Pause {
 public:
  virtual ~Pause() = default;

  std::chrono::steady_clock::time_point began() const { return began_; }

 private:
  std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
};

/// A process that can be read. Nothing here writes to it or runs code in it.
class Target {
 public:
  virtual ~Target() = default;

  virtual uint64_t pid() const = 0;

  /// Its processor, with the page size of its kernel.
  virtual Architecture architecture() const { return kFallbackArchitecture; }

  /// Whether it runs on this machine now, so that the kernel and the GPU's driver know of it.
  virtual bool is_local() const { return false; }

  /// Whether it is known to have come from a fork, with no exec since.
  virtual bool is_forked() const { return false; }

  /// 0 when it is not known.
  virtual uint64_t resident_bytes() const { return 0; }

  /// What reading it may cost it, if that is more than a pause.
  virtual std::optional<std::string> side_effect() const { return std::nullopt; }

  /// For a process that is only a record of one, and never changes.
  virtual std::optional<DumpFile> dump() const { return std::nullopt; }

  /// What is known to be missing from it.
  virtual std::vector<Error> gaps() const { return {}; }

  /// Where on this machine the file behind `mapping` may be, the likeliest first.
  virtual std::vector<std::string> paths_to(const Mapping& mapping) const { return {mapping.file}; }

  /// In address order.
  virtual Result<std::vector<Mapping>> mappings() = 0;

  /// Reads up to the first unreadable byte and returns how many bytes that was. An error means
  /// that the whole target is out of reach.
  virtual Result<size_t> read(Address address, std::span<std::byte> into) = 0;

  /// The same, and maybe quicker, for pages that no other process maps.
  virtual Result<size_t> read_unshared(Address address, std::span<std::byte> into) {
    return read(address, into);
  }

  /// Stops every thread. Null for a target that a debugger already holds still.
  virtual Result<std::unique_ptr<Pause>> pause(Progress& /*progress*/) { return nullptr; }

  /// Of every thread, as it last stopped; empty when they cannot be read.
  virtual std::vector<Registers> registers() { return {}; }

  /// The parts of `range` that may differ from zero, or from their file.
  virtual std::vector<AddressRange> touched_pages(AddressRange range) { return {range}; }
  /// Whether `touched_pages` cannot tell, although reading a page makes it resident.
  virtual bool is_blind_to_pages() const { return false; }

  /// The same for many ranges, joined where they meet, if a copy of those parts is the quickest way
  /// to read the target. One that answers may be read from several threads at once.
  virtual std::optional<std::vector<AddressRange>> pages_to_copy(
      std::span<const AddressRange> /*ranges*/) {
    return std::nullopt;
  }

  /// Reads a page of `mapping` from its file, which leaves the process's own memory as it is.
  virtual bool read_from_file(const Mapping& /*mapping*/, Address /*page*/,
                              std::span<std::byte> /*into*/) {
    return false;
  }
};

}  // namespace unpin
