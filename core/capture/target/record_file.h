#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"

namespace unpin {

/// A plain file whose contents are not trusted: no read goes, or allocates, past its end.
class RecordFile {
 public:
  /// No table of an ELF file or a dump is read past this.
  static constexpr uint64_t kLargestTable = uint64_t{256} << 20U;

  RecordFile() = default;
  /// Anything but a plain file stays closed, as opening a device or a pipe may act or block.
  explicit RecordFile(const std::string& path);

  bool is_open() const { return file_.is_open(); }
  uint64_t size() const { return size_; }
  uint64_t modified_at() const { return modified_at_; }

  /// Returns how many bytes there were.
  size_t read(uint64_t offset, std::span<std::byte> into) const;

  /// Those of `count` records that are whole.
  template <typename Record>
  std::vector<Record> records(uint64_t offset, uint64_t count) const {
    const uint64_t room = std::min(size_ - std::min(offset, size_), kLargestTable);
    std::vector<Record> found(std::min(count, room / sizeof(Record)));
    found.resize(read(offset, std::as_writable_bytes(std::span(found))) / sizeof(Record));
    return found;
  }

  /// Zero unless it is whole.
  template <typename Record>
  Record record(uint64_t offset) const {
    Record found{};
    return read(offset, std::as_writable_bytes(std::span(&found, 1))) == sizeof found ? found
                                                                                      : Record{};
  }

  std::string text(uint64_t offset, uint64_t size) const {
    const std::vector<char> found = records<char>(offset, size);
    return {found.begin(), found.end()};
  }

  /// The start and the end of the first stretch from `offset` on that is not a hole.
  std::pair<uint64_t, uint64_t> next_data(uint64_t offset) const;

 private:
  File file_;
  uint64_t size_ = 0;
  uint64_t modified_at_ = 0;
};

}  // namespace unpin
