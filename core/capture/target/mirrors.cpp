#include "capture/target/mirrors.h"

#include <algorithm>
#include <bit>

#include "capture/target/ranges.h"

namespace unpin {

std::vector<Mirrors::Mirror>::iterator Mirrors::find(AddressRange range) {
  return std::ranges::find_if(mirrors_, [&](const Mirror& each) {
    return each.range.start <= range.start && range.end <= each.range.end;
  });
}

std::byte* Mirrors::reserve(AddressRange range) {
  constexpr uint64_t kWidestMargin = uint64_t{1} << 30U;
  auto room = find(range);
  if (room == mirrors_.end()) {
    const uint64_t margin = std::min(range.size() / 4, kWidestMargin);
    const Address start = range.start - std::min(raw(range.start), margin);
    const AddressRange wide{start - raw(start) % kHugePage,
                            round_up(range.end + margin, kHugePage)};
    room = mirrors_.insert(room, {wide, ZeroPages(wide.size() + kHugePage)});
  }
  // Huge pages lie alike on both sides, so that no piece of a copy has a part of one.
  std::byte* first = room->pages.data();
  first += -std::bit_cast<uintptr_t>(first) % kHugePage;
  return first + (raw(range.start) - raw(room->range.start));
}

void Mirrors::keep_for(std::span<const AddressRange> ranges) {
  std::vector<bool> is_used(mirrors_.size() + 1);
  for (const AddressRange& range : ranges) is_used[find(range) - mirrors_.begin()] = true;
  std::vector<Mirror> all = std::exchange(mirrors_, {});
  for (size_t index = 0; index < all.size(); ++index) {
    if (is_used[index]) mirrors_.push_back(std::move(all[index]));
  }
}

void Mirrors::lend_to_kernel() const {
  for (const Mirror& mirror : mirrors_) mirror.pages.lend_to_kernel();
}

}  // namespace unpin
