#include "capture/target/ranges.h"

namespace unpin {

std::vector<AddressRange> joined(std::span<const AddressRange> ranges) {
  std::vector<AddressRange> runs;
  for (const AddressRange& range : ranges) {
    if (runs.empty() || runs.back().end != range.start) runs.push_back(range);
    runs.back().end = range.end;
  }
  return runs;
}

std::vector<AddressRange> united(std::vector<AddressRange> ranges) {
  std::ranges::sort(ranges, {}, &AddressRange::start);
  std::vector<AddressRange> all;
  for (const AddressRange& range : ranges) {
    if (range.end <= range.start) continue;
    if (all.empty() || all.back().end < range.start) all.push_back(range);
    all.back().end = std::max(all.back().end, range.end);
  }
  return all;
}

std::vector<AddressRange> nearly_joined(std::span<const AddressRange> ranges) {
  constexpr uint64_t kSmallShare = 16, kWidestGap = uint64_t{64} << 10U;
  std::vector<AddressRange> runs;
  for (const AddressRange& range : ranges) {
    const bool is_near =
        !runs.empty() &&
        raw(range.start) - raw(runs.back().end) <=
            std::min({kWidestGap, runs.back().size() / kSmallShare, range.size() / kSmallShare});
    if (!is_near) runs.push_back(range);
    runs.back().end = range.end;
  }
  return runs;
}

std::vector<AddressRange> parts_within(AddressRange whole, std::span<const AddressRange> ranges) {
  std::vector<AddressRange> parts;
  for (auto range = std::ranges::upper_bound(ranges, whole.start, {}, &AddressRange::end);
       range != ranges.end() && range->start < whole.end; ++range) {
    parts.push_back({std::max(range->start, whole.start), std::min(range->end, whole.end)});
  }
  return parts;
}

std::vector<AddressRange> parts_between(AddressRange whole, std::span<const AddressRange> ranges) {
  std::vector<AddressRange> parts;
  Address start = whole.start;
  for (const AddressRange& covered : parts_within(whole, ranges)) {
    if (start < covered.start) parts.push_back({start, covered.start});
    start = covered.end;
  }
  if (start < whole.end) parts.push_back({start, whole.end});
  return parts;
}

}  // namespace unpin
