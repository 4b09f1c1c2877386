#include "analysis/retention/breakdown.h"

#include <algorithm>

namespace unpin {

std::vector<BreakdownLine> unite(const std::vector<BreakdownLine>& earlier,
                                 std::vector<BreakdownLine> lines) {
  auto place = lines.begin();
  for (const BreakdownLine& line : earlier) {
    const auto same = std::ranges::find(lines, line.id, &BreakdownLine::id);
    if (same == lines.end()) {
      while (place != lines.end() && place->depth > line.depth) ++place;
      place = lines.insert(place, line) + 1;
    } else {
      place = same + 1;
    }
  }
  return lines;
}

}  // namespace unpin
