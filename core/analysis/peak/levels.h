#pragma once

#include <span>
#include <vector>

#include "snapshot/timeline.h"

// The bytes in use over a timeline, as it was and as it would be with some blocks freed sooner.
namespace unpin {

struct EarlyFree {
  uint32_t block = 0;
  uint32_t time = 0;        // the first at which it is gone
  uint64_t kept_bytes = 0;  // of a copy that takes its place
};

/// The bytes in use at each allocation, with that block.
std::vector<uint64_t> levels_of(const Timeline& timeline, std::span<const EarlyFree> frees = {});

/// For each time, the share of all allocated bytes that came before it; and then 1. This is the
/// axis of a chart, as in Massif, since a clock would give most of the room to imports.
std::vector<double> progress_of(const Timeline& timeline);

/// Levels for a chart. Each column shows the highest moment in it, so no peak is lost.
struct Curve {
  static constexpr uint32_t kColumns = 360;

  std::vector<std::vector<uint64_t>> bands;  // the bytes of each in each column
  uint64_t high = 0;
  uint32_t column_of_high = 0;
};

/// `band_of` has a number below `bands` for each block.
Curve curve_of(const Timeline& timeline, std::span<const uint8_t> band_of, size_t bands,
               std::span<const EarlyFree> frees = {});

}  // namespace unpin
