#pragma once

#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "capture/target/copy_changes.h"
#include "capture/target/copy_plan.h"
#include "capture/target/granule_table.h"
#include "capture/target/mirrors.h"
#include "capture/target/target.h"
#include "capture/target/view.h"

namespace unpin {

/// Our copy of a target's memory. Pages are fetched when first asked for, or ahead by `copy`.
/// Views stay valid as long as the Memory. After a copy, several threads may read at once.
class Memory {
 public:
  /// It takes its room from `spare` as far as that fits, and leaves it there in the end.
  Memory(Target& target, std::vector<Mapping> mappings, Mirrors* spare = nullptr);
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory();

  const Architecture& architecture() const { return architecture_; }

  /// Empty unless every byte is readable.
  View view(Address address, uint64_t size) {
    const uint64_t offset = raw(address) % kGranule;
    const std::byte* granule = granules_.find(address);
    if (granule != nullptr && size <= kGranule - offset) return View({granule + offset, size});
    return load(address, size);
  }

  View view_to_end_of_page(Address address) {
    return view(address, page_size() - architecture_.offset_in_page(address));
  }

  /// Zero where the memory is unreadable.
  template <typename T>
  T get(Address address) {
    const uint64_t offset = raw(address) % kGranule;
    const std::byte* granule = granules_.find(address);
    if (granule == nullptr || offset > kGranule - sizeof(T)) [[unlikely]]
      return load(address, sizeof(T)).template get<T>(0);
    T value;
    std::memcpy(&value, granule + offset, sizeof(T));
    return value;
  }
  uint64_t word(Address address) { return get<uint64_t>(address); }
  Address pointer(Address address) { return get<Address>(address); }
  std::string c_string(Address address, size_t limit = 256);

  /// Asks the processor for a line that will be read soon.
  void prefetch(Address address) const {
    if (const std::byte* granule = granules_.find(address))
      __builtin_prefetch(granule + raw(address) % kGranule);
  }

  bool is_mapped(Address address, uint64_t size) const;
  /// The whole pages of a writable range that the program has used, as of the pause.
  std::vector<AddressRange> touched_pages(AddressRange range);
  bool is_blind_to_pages() const { return target_.is_blind_to_pages(); }
  /// The same, without what a copy left out.
  std::vector<AddressRange> pages_at_hand(AddressRange range);
  const std::vector<Mapping>& mappings() const { return mappings_; }

  /// Where on this machine the file that is mapped at `address` may be.
  std::vector<std::string> paths_to_file_at(Address address) const;

  /// Faults in our side of `ranges` while the target still runs, which shortens the pause.
  void prepare(std::span<const AddressRange> ranges);

  /// Forgets what was read, and keeps the prepared memory.
  void reset(std::vector<Mapping> mappings);

  /// Copies on several threads. From then on, what the plan does not name reads as it did in the
  /// target: zero, or as in its file. What it leaves out is read as it is by then. If the
  /// `earlier` copy was of the same pages in the same room, returns how this one differs.
  std::unique_ptr<CopyChanges> copy(CopyPlan plan, const CopyRecord* earlier = nullptr);
  /// Nothing unless there is a whole copy.
  std::optional<CopyRecord> record_of_copy();
  bool is_copied() const { return copy_.has_value(); }

  /// Whether the page is known to be as in its file, so that no pointer has been stored in it.
  bool is_as_in_file(Address address);

  /// Blocks that were left out, and were needed after all. If there are any, what was read is not
  /// of one moment.
  const std::vector<AddressRange>& misjudged() const { return misjudged_; }

  /// Set once the target is out of reach or we are out of memory; what was read is then partial.
  const std::optional<Error>& failure() const { return failure_; }

  /// Whether there is neither of those so far. Other threads may be reading.
  bool is_sound();

 private:
  /// Adjacent mappings, mirrored in one piece so that a view can span them.
  struct Span {
    AddressRange range;
    std::byte* mirror = nullptr;
    std::byte* early_mirror = nullptr;
  };
  enum class Purpose : uint8_t { Fetch, Copy };

  uint64_t page_size() const { return architecture_.page_size; }
  View load(Address address, uint64_t size);
  bool fetch(Address page);
  bool is_unchanged(const Mapping& mapping, Address page);
  bool fetch_unchanged(const Mapping& mapping, Address page, std::byte* mirror);
  bool fetch_with_neighbours(AddressRange limits, Address page, std::byte* mirror);
  bool fetch_left_out(const Payload& payload, Address page, std::byte* mirror);
  std::byte* mirror_of(Address address, Purpose purpose);
  std::vector<CopyPiece> pieces_of(std::span<const AddressRange> ranges);
  void publish(Address start, uint64_t size, const std::byte* mirror);

  Target& target_;
  Architecture architecture_;
  GranuleTable<const std::byte> granules_;  // each page has all of its granules here, or none
  std::vector<Mapping> mappings_;
  std::vector<Span> spans_;
  Mirrors room_;
  std::optional<Mirrors> early_room_;  // for what is read while `room_` still has an earlier copy
  Mirrors* spare_;
  std::optional<CopyPlan> copy_;
  std::map<Address, std::vector<AddressRange>>
      relocated_;  // the changed pages of constant mappings
  std::vector<AddressRange> failed_copies_;
  std::vector<AddressRange> misjudged_;
  std::optional<Error> failure_;
  std::mutex fetching_;
};

}  // namespace unpin
