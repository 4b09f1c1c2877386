#pragma once

#include "views/graph_view.h"

namespace unpin::gui {

/// Writes the view's drawing as it is marked, under a caption and above its legend. The ending of
/// `path` gives the format: svg, png, pdf or dot.
Result<> export_view(const GraphView& view, const QString& title, const QString& advice,
                     const QString& path);

/// Replaces `path` in one step.
Result<> write_file(const QString& path, const QByteArray& contents);

}  // namespace unpin::gui
