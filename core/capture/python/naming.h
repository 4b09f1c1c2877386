#pragma once

#include "capture/python/walker.h"

namespace unpin::python {

/// Renames edges as their authors would write them, once the walk has found them all: folds
/// instance dicts, closures, defaults, thread locals and weak containers, and keeps the keys that
/// label something.
void name_edges(Walker& walker);

/// Folds the dict that `edge` leads to, and makes its string keys the names of `kind` edges.
void fold_namespace(Walker& walker, NodeId holder, EdgeId edge, LabelKind kind,
                    Flags<LabelFlag> flags = {});

}  // namespace unpin::python
