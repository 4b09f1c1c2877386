#pragma once

#include <QRectF>
#include <cstdint>
#include <span>
#include <vector>

namespace unpin::gui {

/// Divides `area` into near-square tiles in proportion to `weights`, which should descend.
std::vector<QRectF> squarify(std::span<const uint64_t> weights, QRectF area);

}  // namespace unpin::gui
