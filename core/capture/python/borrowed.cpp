#include "capture/python/borrowed.h"

#include <absl/container/flat_hash_map.h>

#include "base/huge_pages.h"

namespace unpin::python {

Column<NodeId, uint32_t> weaken_borrowed_pointers(SnapshotBuilder& builder) {
  const Snapshot& draft = builder.draft();
  using Slot = std::pair<ClassId, LabelId>;
  std::vector<std::pair<Slot, EdgeId>> inferred;
  Column<NodeId, uint32_t> edges_in;
  fill_in_huge_pages(edges_in.values(), draft.node_count());
  for (const EdgeId edge : draft.target.ids()) {
    const Label label = draft.label(edge);
    if (label.strength == Strength::Weak) continue;
    ++edges_in[draft.target[edge]];
    if (label.flags.has(LabelFlag::Inferred))
      inferred.push_back({{draft.class_of[draft.holder(edge)], draft.label_of[edge]}, edge});
  }
  const auto is_checkable = [&](EdgeId edge) {
    return !draft.has(draft.target[edge], NodeFlag::Root);
  };
  const auto is_surplus = [&](EdgeId edge) {
    return is_checkable(edge) && edges_in[draft.target[edge]] > draft.owners[draft.target[edge]];
  };
  const auto weaken_where = [&](auto is_borrowed) {
    for (const auto& [slot, edge] : inferred) {
      if (!draft.holds(edge) || !is_borrowed(slot, edge)) continue;
      builder.weaken(edge);
      --edges_in[draft.target[edge]];
    }
  };

  // A field that is mostly contradicted is borrowed in every instance, even where an unexplained
  // reference happens to hide that.
  absl::flat_hash_map<Slot, int64_t> votes;
  for (const auto& [slot, edge] : inferred) {
    // The slots of a stack or of a module's state share a label, but nothing else.
    const Shape holder = draft.classes[slot.first].shape;
    if (is_checkable(edge) && !has_scope(holder)) votes[slot] += is_surplus(edge) ? 1 : -1;
  }
  weaken_where([&](const Slot& slot, EdgeId) { return votes[slot] > 0; });
  weaken_where([&](const Slot&, EdgeId edge) { return is_surplus(edge); });
  return edges_in;
}

}  // namespace unpin::python
