#pragma once

#include <QPainterPath>
#include <QRectF>
#include <chrono>
#include <string>
#include <vector>

#include "layout/diagram.h"

namespace unpin::gui {

/// The room that each part of a diagram needs, in pixels.
struct Sizes {
  std::vector<QSizeF> boxes;
  std::vector<QSizeF> labels;
  std::vector<QSizeF> captions;
};

struct Route {
  QPainterPath line;  // from the holder to the base of the arrowhead
  QPointF tip;
  QRectF label;
};

/// Where each part of a diagram goes, under the same indices.
struct Placement {
  std::vector<QRectF> boxes;
  std::vector<Route> arrows;
  std::vector<QRectF> cycles;
};

/// Asks Graphviz, which is given sizes and no name from the target.
Result<Placement> place(const Diagram& diagram, const Sizes& sizes, std::chrono::seconds time_limit,
                        Progress& progress);

/// The diagram with its text, for other tools. The edges of fix number `fix` and of `cuts` are
/// marked.
std::string to_dot(const Diagram& diagram, const std::string& caption, size_t fix,
                   std::span<const EdgeName> cuts);

bool is_cut(const Arrow& arrow, std::span<const EdgeName> cuts);

}  // namespace unpin::gui
