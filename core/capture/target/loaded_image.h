#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "capture/target/memory.h"

namespace unpin {

/// An executable or library as the target has it mapped. Symbols come from the loader's own table
/// in memory, so a stripped, replaced, deleted or remote file makes no difference.
class LoadedImage {
 public:
  /// Nothing when no ELF header is at `start`.
  static std::optional<LoadedImage> at(Memory& memory, Address start);

  /// False for another processor or word size; such an image has no symbols here.
  bool is_supported() const { return supported_; }
  std::string processor() const { return processor_of(header_); }

  /// From its header to the end of its zero-filled data.
  AddressRange range() const { return range_; }
  /// The pages of each part that it loads, ascending.
  const std::vector<AddressRange>& segments() const { return segments_; }

  /// Null when the image does not define and export `name`.
  Address find_symbol(std::string_view name) const;

 private:
  explicit LoadedImage(Memory& memory) : memory_(&memory) {}
  void read_dynamic_section(Address start, const Elf64_Ehdr& header);
  Address match(uint32_t index, std::string_view name) const;

  Memory* memory_;
  Elf64_Ehdr header_{};
  bool supported_ = false;
  AddressRange range_{};
  std::vector<AddressRange> segments_;
  uint64_t bias_ = 0;
  Address symbols_{};
  Address names_{};
  Address gnu_hash_{};
  Address classic_hash_{};
};

}  // namespace unpin
