#pragma once

#include <vector>

#include "analysis/growth/series.h"

namespace unpin {

/// Reachable objects that keep coming, or a container that keeps filling, whether or not a buffer
/// is behind them.
struct GrowingPlace {
  PlaceId head;
  NodeId container = NodeId::None;  // the fullest at the head, if it is entries that grow
  EdgeId entry = EdgeId::None;      // one of its newest
  std::vector<NodeId> samples;      // some of the objects that keep coming
  std::vector<NodeId> buffers;      // all that they lead to first, ascending
  Tally tally;                      // of the head and of all that grows with it
  Growth growth;
  PlaceId under_new_names = PlaceId::None;  // where the values are, if the head gains variables
  std::vector<NodeId> named_samples;        // some of those values
};

/// The fastest growers of the series' last snapshot.
std::vector<GrowingPlace> find_growing_places(const Series& series, uint64_t min_bytes);

/// Names the holder and the fix, if the growth is a fault of its own. `retention` must cover the
/// container and the samples.
std::optional<Finding> explain(RetentionGraph& retention, const GrowingPlace& place);

}  // namespace unpin
