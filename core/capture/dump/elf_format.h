#pragma once

#include <elf.h>

#include <cstring>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace unpin::dump {

/// Zero unless all of it is in `bytes`.
template <typename Record>
Record record_at(std::string_view bytes, uint64_t offset) {
  Record record{};
  if (offset < bytes.size() && sizeof record <= bytes.size() - offset)
    std::memcpy(&record, &bytes[offset], sizeof record);
  return record;
}

struct Note {
  std::string_view owner;
  uint32_t type;
  std::string_view contents;
};

/// Stops at the first note that is not whole.
void for_each_note(std::string_view notes, const std::function<void(const Note&)>& visit);

/// The first page of an executable or a library, which dumps keep so that it can be recognised.
class FirstPage {
 public:
  /// How much of it is read. The headers fit in this, and no kernel's page is smaller.
  static constexpr uint64_t kSize = 4096;

  /// Nothing unless `bytes` starts with the headers of a 64-bit ELF image.
  static std::optional<FirstPage> of(std::string bytes);

  const std::vector<Elf64_Phdr>& loaded_segments() const { return loaded_; }

  /// Whether both load the same bytes. Stripping a file changes neither its segments nor its id.
  bool is_same_build(const FirstPage& other) const;

 private:
  std::string bytes_;
  std::string build_id_;
  std::vector<Elf64_Phdr> loaded_;
};

}  // namespace unpin::dump
