#pragma once

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// Measures a group, and finds its fixes and traces. `region` is that of its targets. The finding
/// has no advice yet: analysis/diagnose.h gives finished ones.
Finding explain(RetentionGraph& retention, const HolderGroup& group, const Region& region);

/// One class of edges as a part of a fix. `sample` is one of those edges.
FixEdge fix_edge(const RetentionGraph& retention, EdgeClass edges, SourceFacts source,
                 const Culprit& culprit, EdgeId sample);

}  // namespace unpin
