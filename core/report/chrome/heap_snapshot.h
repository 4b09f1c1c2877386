#pragma once

#include "base/progress.h"
#include "base/streamed_file.h"
#include "report/selection.h"

namespace unpin {

/// The whole heap as Chrome's .heapsnapshot, with the findings as bookmarks into it. It stops as
/// soon as `sink` refuses a piece.
void write_heap_snapshot(const Selection& selection, const Sink& sink, Progress& progress);

}  // namespace unpin
