#pragma once

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// Makes the fixes and the traces of a group. `simulation` has its targets, and no cut.
class Explainer {
 public:
  Explainer(RetentionGraph& retention, const HolderGroup& group, const Simulation& simulation);

  /// One for each of the first `shown` culprits.
  std::vector<Trace> traces(size_t shown);
  /// The group's own cut, then up to two others on the way to its largest target.
  std::vector<Fix> fixes();
  Fix make_fix(std::span<const Culprit> culprits);

 private:
  EdgeId sample_edge(EdgeClassId id) const;

  RetentionGraph& retention_;
  const HolderGroup& group_;
  const Simulation& simulation_;
  const Region& region_;
  Cut cut_;
  uint32_t sample_;
  Region around_sample_;
};

/// Measures a group, and finds its fixes and traces. `region` is that of its targets. The finding
/// has no advice yet: analysis/diagnose.h gives finished ones.
Finding explain(RetentionGraph& retention, const HolderGroup& group, const Region& region);

/// One class of edges as a part of a fix. `sample` is one of those edges.
FixEdge fix_edge(const RetentionGraph& retention, EdgeClass edges, SourceFacts source,
                 const Culprit& culprit, EdgeId sample);

}  // namespace unpin
