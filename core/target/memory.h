#pragma once

#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "target/page_table.h"
#include "target/target.h"

namespace unpin {

/// Bytes of the target. A read past the end gives zero, so damaged sizes cannot reach our memory.
class View {
 public:
  View() = default;
  explicit View(std::span<const std::byte> bytes) : bytes_(bytes) {}

  explicit operator bool() const { return !bytes_.empty(); }
  size_t size() const { return bytes_.size(); }

  template <typename T>
  T get(uint64_t offset) const {
    T value{};
    if (offset < bytes_.size() && sizeof(T) <= bytes_.size() - offset) {
      std::memcpy(&value, bytes_.data() + offset, sizeof(T));
    }
    return value;
  }
  uint64_t word(uint64_t offset) const { return get<uint64_t>(offset); }
  Address pointer(uint64_t offset) const { return get<Address>(offset); }

 private:
  std::span<const std::byte> bytes_;
};

/// Our copy of a target's memory. Pages are fetched when first asked for, or ahead by `copy`.
/// Views stay valid as long as the Memory.
class Memory {
 public:
  Memory(Target& target, std::vector<Mapping> mappings);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  /// Empty unless every byte is readable.
  View view(Address address, uint64_t size) {
    const uint64_t offset = raw(address) % platform::kPageSize;
    const std::byte* page = pages_.find(address);
    if (page != nullptr && size <= platform::kPageSize - offset) return View({page + offset, size});
    return load(address, size);
  }

  /// Zero where the memory is unreadable.
  template <typename T>
  T get(Address address) {
    return view(address, sizeof(T)).template get<T>(0);
  }
  uint64_t word(Address address) { return get<uint64_t>(address); }
  Address pointer(Address address) { return get<Address>(address); }
  std::string c_string(Address address, size_t limit = 256);

  bool is_mapped(Address address, uint64_t size) const;
  /// The whole pages of a writable range that the program has used, as of the pause.
  std::vector<AddressRange> touched_pages(AddressRange range);
  const std::vector<Mapping>& mappings() const { return mappings_; }

  /// Where on this machine the file that is mapped at `address` may be.
  std::vector<std::string> paths_to_file_at(Address address) const;

  /// Faults in our side of `ranges` while the target still runs, which shortens the pause.
  void prepare(std::span<const AddressRange> ranges);

  /// Forgets what was read, and keeps the prepared memory that still fits.
  void reset(std::vector<Mapping> mappings);

  /// Copies `ranges` on several threads. From then on, other anonymous memory reads as zero, as
  /// it did in the target, and only constant file pages are still fetched.
  void copy(std::span<const AddressRange> ranges);

  /// Set once the target is out of reach or we are out of memory; what was read is then partial.
  const std::optional<Error>& failure() const { return failure_; }

 private:
  /// Adjacent mappings, mirrored in one piece so that a view can span them.
  struct Span {
    AddressRange range;
    std::byte* mirror = nullptr;
  };

  View load(Address address, uint64_t size);
  bool fetch(Address page);
  std::byte* mirror_of(Address address);
  void publish(Address start, uint64_t size, const std::byte* mirror);

  Target& target_;
  std::vector<Mapping> mappings_;
  std::vector<Span> spans_;
  std::vector<Span> retired_;
  PageTable<const std::byte> pages_;
  std::vector<AddressRange> failed_copies_;
  std::optional<std::vector<AddressRange>> copied_;
  std::optional<Error> failure_;
};

}  // namespace unpin
