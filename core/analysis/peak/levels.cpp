#include "analysis/peak/levels.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>

namespace unpin {
namespace {

/// Calls `add(block, from, to, bytes)` for each stretch of time in which a block has those bytes.
template <typename Add>
void for_each_stretch(const Timeline& timeline, std::span<const EarlyFree> frees, Add add) {
  absl::flat_hash_map<uint32_t, EarlyFree> earliest;
  for (const EarlyFree& each : frees) {
    EarlyFree& known = earliest.try_emplace(each.block, each).first->second;
    if (each.time < known.time) known = each;
  }
  for (uint32_t index = 0; index < timeline.size(); ++index) {
    const TimedBlock& block = timeline.blocks[index];
    const uint32_t end = std::min(block.freed_before, timeline.size());
    const auto early = earliest.find(index);
    const uint32_t cut = early == earliest.end() ? end : std::min(end, early->second.time);
    add(index, index, cut, block.bytes);
    if (cut < end) add(index, cut, end, std::min(block.bytes, early->second.kept_bytes));
  }
}

}  // namespace

std::vector<uint64_t> levels_of(const Timeline& timeline, std::span<const EarlyFree> frees) {
  std::vector<uint64_t> levels(timeline.size() + 1);
  for_each_stretch(timeline, frees, [&](uint32_t, uint32_t from, uint32_t to, uint64_t bytes) {
    levels[from] += bytes;
    levels[to] -= bytes;
  });
  levels.pop_back();
  std::partial_sum(levels.begin(), levels.end(), levels.begin());
  return levels;
}

std::vector<double> progress_of(const Timeline& timeline) {
  std::vector<double> progress{0};
  for (const TimedBlock& block : timeline.blocks)
    progress.push_back(progress.back() + static_cast<double>(block.bytes) + 1);
  const double whole = progress.back();
  for (double& each : progress) each /= whole;
  return progress;
}

Curve curve_of(const Timeline& timeline, std::span<const uint8_t> band_of, size_t bands,
               std::span<const EarlyFree> frees) {
  const std::vector<uint64_t> levels = levels_of(timeline, frees);
  const std::vector<double> progress = progress_of(timeline);
  std::vector<uint32_t> times(Curve::kColumns, kNone);
  for (uint32_t time = 0; time < timeline.size(); ++time) {
    const auto column_at = [&](uint32_t at) {
      return std::min(static_cast<uint32_t>(progress[at] * Curve::kColumns), Curve::kColumns - 1);
    };
    for (uint32_t column = column_at(time); column <= column_at(time + 1); ++column) {
      if (times[column] == kNone || levels[time] > levels[times[column]]) times[column] = time;
    }
  }
  Curve curve{std::vector(bands, std::vector<uint64_t>(Curve::kColumns + 1))};
  for_each_stretch(timeline, frees,
                   [&](uint32_t block, uint32_t from, uint32_t to, uint64_t bytes) {
                     std::vector<uint64_t>& band = curve.bands[band_of[block]];
                     band[std::ranges::lower_bound(times, from) - times.begin()] += bytes;
                     band[std::ranges::lower_bound(times, to) - times.begin()] -= bytes;
                   });
  for (std::vector<uint64_t>& band : curve.bands) {
    band.pop_back();
    std::partial_sum(band.begin(), band.end(), band.begin());
  }
  for (uint32_t column = 0; column < Curve::kColumns; ++column) {
    // Of equal peaks, the snapshot's is the one to mark.
    const uint64_t level = levels[times[column]];
    if (level < curve.high || (level == curve.high && times[column] != timeline.now())) continue;
    curve.high = level;
    curve.column_of_high = column;
  }
  return curve;
}

}  // namespace unpin
