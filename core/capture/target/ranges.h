#pragma once

#include <algorithm>
#include <iterator>
#include <span>
#include <vector>

#include "capture/target/target.h"

// Arithmetic on addresses, and on lists of ranges that ascend and do not overlap.
namespace unpin {

inline Address round_up(Address address, uint64_t grain) {
  return Address{(raw(address) + grain - 1) / grain * grain};
}

/// The item whose `range` holds `address`; null if there is none.
template <typename Items>
auto* holding(Items& items, Address address) {
  auto next = std::ranges::upper_bound(items, address, {},
                                       [](const auto& item) { return item.range.start; });
  const bool found = next != items.begin() && address < std::prev(next)->range.end;
  return found ? &*std::prev(next) : nullptr;
}

inline bool covers(std::span<const AddressRange> ranges, Address address) {
  const auto next = std::ranges::upper_bound(ranges, address, {}, &AddressRange::start);
  return next != ranges.begin() && address < std::prev(next)->end;
}

/// With each run of adjacent ranges as one.
std::vector<AddressRange> joined(std::span<const AddressRange> ranges);
/// What any ranges cover, in whatever order and however they overlap.
std::vector<AddressRange> united(std::vector<AddressRange> ranges);
/// As `joined`, but also across a gap that is small beside the ranges on both its sides.
std::vector<AddressRange> nearly_joined(std::span<const AddressRange> ranges);
/// What `ranges` cover of `whole`.
std::vector<AddressRange> parts_within(AddressRange whole, std::span<const AddressRange> ranges);
/// What they leave of it.
std::vector<AddressRange> parts_between(AddressRange whole, std::span<const AddressRange> ranges);

}  // namespace unpin
