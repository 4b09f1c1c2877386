#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace unpin {

/// One figure of a breakdown. It is the sum of the lines one level deeper that follow it.
struct BreakdownLine {
  std::string id;  // the same in every snapshot
  std::string label;
  uint32_t depth = 0;
  std::optional<uint64_t> bytes;  // nothing when it is unknown
  std::string source;
};

/// A breakdown in two snapshots.
struct BreakdownChange {
  std::vector<BreakdownLine> lines;             // of either snapshot, with the later one's bytes
  std::vector<std::optional<uint64_t>> before;  // for each line
};

/// Puts each line that only `earlier` has after the one that it followed there.
std::vector<BreakdownLine> unite(const std::vector<BreakdownLine>& earlier,
                                 std::vector<BreakdownLine> lines);

}  // namespace unpin
