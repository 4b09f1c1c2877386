#include "layout/treemap.h"

#include <algorithm>
#include <numeric>

namespace unpin::gui {
namespace {

/// The worst ratio of sides among tiles of these areas that fill a strip of this length.
double worst_aspect(double smallest, double largest, double sum, double length) {
  const double depth_squared = sum * sum / (length * length);
  return std::max(largest / depth_squared, depth_squared / smallest);
}

}  // namespace

// Bruls, Huizing and van Wijk's algorithm: a strip along the shorter side takes tiles for as long
// as that makes them squarer.
std::vector<QRectF> squarify(std::span<const uint64_t> weights, QRectF area) {
  std::vector<QRectF> tiles(weights.size());
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  if (total == 0) return tiles;
  const double scale = area.width() * area.height() / total;
  for (size_t first = 0, last = 0; first < weights.size() && !area.isEmpty(); first = last) {
    const bool upright = area.width() >= area.height();
    const double length = upright ? area.height() : area.width();
    double sum = scale * weights[first];
    double smallest = sum;
    double largest = sum;
    for (last = first + 1; last < weights.size() && weights[last] != 0; ++last) {
      const double next = scale * weights[last];
      if (worst_aspect(std::min(smallest, next), std::max(largest, next), sum + next, length) >
          worst_aspect(smallest, largest, sum, length)) {
        break;
      }
      sum += next;
      smallest = std::min(smallest, next);
      largest = std::max(largest, next);
    }
    if (sum == 0) continue;
    const double depth = sum / length;
    double offset = 0;
    for (size_t index = first; index < last; ++index) {
      const double extent = scale * weights[index] / depth;
      tiles[index] = upright ? QRectF(area.left(), area.top() + offset, depth, extent)
                             : QRectF(area.left() + offset, area.top(), extent, depth);
      offset += extent;
    }
    area.adjust(upright ? depth : 0, upright ? 0 : depth, 0, 0);
  }
  return tiles;
}

}  // namespace unpin::gui
