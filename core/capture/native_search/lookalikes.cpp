#include "capture/native_search/lookalikes.h"

namespace unpin::ledger {

Lookalikes::Lookalikes(const Snapshot& draft) : draft_(draft) {
  for (const Buffer& buffer : draft.buffers) buffers_.insert(buffer.node);
}

std::optional<Lookalikes::Likeness> Lookalikes::likeness_of(NodeId node) const {
  Likeness likeness{};
  for (ClassId& type : likeness) {
    type = draft_.class_of[node];
    if (buffers_.contains(node)) return likeness;
    NodeId next = NodeId::None;
    for (const EdgeId edge : draft_.edges(node)) {
      if (is_plain_value(draft_.shape(draft_.target[edge]))) continue;
      next = draft_.target[edge];
      break;
    }
    if (next == NodeId::None) break;
    node = next;
  }
  return std::nullopt;
}

void Lookalikes::add_lost(NodeId node) {
  if (const std::optional<Likeness> likeness = likeness_of(node)) ++lost_[*likeness];
}

bool Lookalikes::resembles_the_lost(NodeId node) const {
  constexpr uint32_t kHabit = 2;
  const std::optional<Likeness> likeness = lost_.empty() ? std::nullopt : likeness_of(node);
  return likeness && lost_.contains(*likeness) && lost_.at(*likeness) >= kHabit;
}

}  // namespace unpin::ledger
