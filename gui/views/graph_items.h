#pragma once

#include "views/graph_view.h"

namespace unpin::gui {

/// Adds the items of the view's drawing to its scene, and returns those that can be selected.
std::vector<Piece*> populate_scene(GraphView& view);

}  // namespace unpin::gui
