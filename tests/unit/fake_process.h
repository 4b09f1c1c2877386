#pragma once

#include <cstring>
#include <initializer_list>
#include <map>
#include <string>
#include <vector>

#include "capture/target/target.h"

namespace unpin::testing {

/// The page size of a FakeProcess unless it is given another architecture.
inline constexpr uint64_t kPageSize = kX64.page_size;

/// A made-up processor that differs from x86-64 in every field.
inline constexpr Architecture kWideArchitecture{
    .name = "wide",
    .elf_machine = 0x7777,
    .page_size = uint64_t{64} << 10U,
    .largest_page_size = uint64_t{256} << 10U,
    .address_bits = 48,
    .registers = {.count = 34, .stack_pointer = 31},
    .minidump = {.processor = 77, .stack_pointer = 32},
    .red_zone = 0,
    .pthread_id_offset = 208,
};

/// A target whose memory a test lays out word by word.
class FakeProcess final : public Target {
 public:
  explicit FakeProcess(const Architecture& architecture = kX64) : architecture_(architecture) {}

  /// Adds writable memory that is all zeros. Returns `start`.
  Address map(Address start, uint64_t size, const std::string& file = "") {
    areas_[start] = {{{start, start + size}, true, file}, std::vector<std::byte>(size)};
    return start;
  }

  template <typename T>
  void put(Address address, const T& value) {
    auto& [start, area] = *std::prev(areas_.upper_bound(address));
    std::memcpy(&area.bytes.at(raw(address) - raw(start)), &value, sizeof value);
  }
  void put_words(Address address, std::initializer_list<uint64_t> words) {
    for (const uint64_t word : words) {
      put(address, word);
      address = address + sizeof word;
    }
  }

  /// Adds a library that is one writable segment. Its variables may start 256 bytes in.
  void map_library(Address start, uint64_t size, const std::string& file) {
    map(start, size, file);
    put(start, Elf64_Ehdr{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64},
                          .e_type = ET_DYN,
                          .e_machine = architecture_.elf_machine,
                          .e_phoff = sizeof(Elf64_Ehdr),
                          .e_phnum = 1});
    put(start + sizeof(Elf64_Ehdr), Elf64_Phdr{.p_type = PT_LOAD, .p_memsz = size});
  }

  uint64_t pid() const override { return 7; }
  Architecture architecture() const override { return architecture_; }

  Result<std::vector<Mapping>> mappings() override {
    std::vector<Mapping> all;
    all.reserve(areas_.size());
    for (const auto& [start, area] : areas_) all.push_back(area.mapping);
    return all;
  }

  Result<size_t> read(Address address, std::span<std::byte> into) override {
    reads.emplace_back(raw(address), into.size());
    const auto& [start, area] = *std::prev(areas_.upper_bound(address));
    const size_t size = std::min<size_t>(into.size(), raw(area.mapping.range.end) - raw(address));
    std::memcpy(into.data(), &area.bytes.at(raw(address) - raw(start)), size);
    return size;
  }

  std::vector<std::pair<uint64_t, uint64_t>> reads;  // the address and the size of each

 private:
  struct Area {
    Mapping mapping;
    std::vector<std::byte> bytes;
  };

  Architecture architecture_;
  std::map<Address, Area> areas_;
};

}  // namespace unpin::testing
