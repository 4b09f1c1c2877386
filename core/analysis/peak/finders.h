#pragma once

#include "analysis/peak/rounds.h"
#include "analysis/peak/waste.h"

// Each finder knows one way to hold memory for nothing. It says which references could go, and
// when; whether that frees anything is for a simulation to show.
namespace unpin {

/// The snapshot of a peak, with its timeline.
class PeakMoment {
 public:
  explicit PeakMoment(RetentionGraph& retention);

  /// The block that a buffer is in; kNone if the timeline has none.
  uint32_t block_of(NodeId buffer) const;
  Location location(ScopeId scope, uint32_t line) const;
  /// An edge of a fix that has this link's class, and no sites yet.
  FixEdge edge_of(const Link& link) const;
  /// The links of the region that leave a node or its folded parts.
  std::vector<const Link*> links_from(NodeId node) const;

  /// The reference that a buffer's author knows it by; null if it has none, as in mid-operation.
  const Link* naming_link(NodeId buffer) const;
  /// Whether an autograd graph lies between that reference and the buffer.
  bool is_held_by_graph(NodeId buffer) const;
  /// "train_step() local loss", or with an autograd graph on the way "train_step() local
  /// loss.grad_fn".
  std::string holder_of(NodeId buffer) const;

  RetentionGraph& retention;
  const Snapshot& snapshot;
  const Timeline& timeline;
  const Region& region;
  const Rounds rounds;

 private:
  absl::flat_hash_map<NodeId, uint32_t> blocks_;
};

using Wastes = std::vector<Waste>;

/// The sites are the last use, and then the line that the frame is at.
void find_idle_variables(const PeakMoment& peak, Wastes& found);
/// The site stores the view.
void find_small_views(const PeakMoment& peak, Wastes& found);
/// The site is the retry, in the handler.
void find_failed_attempts(const PeakMoment& peak, Wastes& found);
/// The sites are the line that drops the gradients, and the one that it should come before.
void find_stale_gradients(const PeakMoment& peak, Wastes& found);
/// The sites are the lines of one function that make the graph.
void find_unused_graphs(const PeakMoment& peak, Wastes& found);

/// The buffers that the nodes of autograd graphs have saved, by the edge to each.
std::vector<std::pair<EdgeId, NodeId>> saved_buffers(const PeakMoment& peak);

}  // namespace unpin
