#include "capture/python/borrowed.h"

#include <map>

#include "base/huge_pages.h"

namespace unpin::python {
namespace {

/// Finds the edges that can only be borrowed, since their targets' counts have no room for them.
class BorrowedFinder {
 public:
  explicit BorrowedFinder(SnapshotBuilder& builder) : builder_(builder), draft_(builder.draft()) {
    const LabelId to_class = builder.label(LabelKind::Fixed, "__class__");
    fill_in_huge_pages(edges_in_.values(), draft_.node_count());
    NodeId holder{};
    for (const EdgeId edge : draft_.target.ids()) {
      const Label label = draft_.label(edge);
      if (label.strength == Strength::Weak) continue;
      ++edges_in_[draft_.target[edge]];
      const bool is_inferred = label.flags.has(LabelFlag::Inferred);
      if (!is_inferred && (label.kind != LabelKind::Fixed || draft_.label_of[edge] == to_class))
        continue;
      while (draft_.edges_end[holder] <= raw(edge)) holder = NodeId{raw(holder) + 1};
      // A C type may also declare a member for a class that its module owns, as sqlite3 does.
      if (is_inferred || (draft_.shape(holder) == Shape::Object &&
                          draft_.shape(draft_.target[edge]) == Shape::Class))
        by_field_[{draft_.class_of[holder], draft_.label_of[edge]}].push_back(edge);
    }
  }

  Column<NodeId, uint32_t> run() && {
    // A field that is mostly contradicted is borrowed in every instance, even where an unexplained
    // reference happens to hide that. The slots of a stack or of a module's state share only a
    // label.
    std::vector<std::pair<double, const std::vector<EdgeId>*>> fields;
    for (const auto& [field, edges] : by_field_) {
      if (!has_scope(draft_.classes[field.first].shape))
        fields.emplace_back(share_of_surplus(edges), &edges);
    }
    std::ranges::stable_sort(fields, {}, [](const auto& field) { return field.first; });
    for (; !fields.empty(); fields.pop_back()) {
      // Of two fields that point at one object, one may own it, so each is judged anew.
      if (share_of_surplus(*fields.back().second) <= 0.5) continue;
      for (const EdgeId edge : *fields.back().second) weaken(edge);
    }
    std::vector<EdgeId> rest;
    for (const auto& [field, edges] : by_field_)
      rest.insert(rest.end(), edges.begin(), edges.end());
    std::ranges::sort(rest);
    for (const EdgeId edge : rest) {
      if (draft_.holds(edge) && is_surplus(edge)) weaken(edge);
    }
    return std::move(edges_in_);
  }

 private:
  bool is_checkable(EdgeId edge) const { return !draft_.has(draft_.target[edge], NodeFlag::Root); }

  bool is_surplus(EdgeId edge) const {
    return is_checkable(edge) &&
           edges_in_[draft_.target[edge]] > draft_.owners[draft_.target[edge]];
  }

  double share_of_surplus(const std::vector<EdgeId>& edges) const {
    double checkable = 0, surplus = 0;
    for (const EdgeId edge : edges) {
      checkable += is_checkable(edge) ? 1 : 0;
      surplus += is_surplus(edge) ? 1 : 0;
    }
    return surplus / std::max(checkable, 1.0);
  }

  void weaken(EdgeId edge) {
    builder_.weaken(edge);
    --edges_in_[draft_.target[edge]];
  }

  SnapshotBuilder& builder_;
  const Snapshot& draft_;
  Column<NodeId, uint32_t> edges_in_;
  std::map<std::pair<ClassId, LabelId>, std::vector<EdgeId>> by_field_;
};

}  // namespace

Column<NodeId, uint32_t> weaken_borrowed_pointers(SnapshotBuilder& builder) {
  return BorrowedFinder(builder).run();
}

}  // namespace unpin::python
