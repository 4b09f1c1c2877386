#include "analysis/fixes/edits.h"
#include <algorithm>
#include "analysis/diagnosis/libraries/library.h"

namespace unpin {
namespace {

/// Whether the edge is in the cache of a method, whose keys start with an instance of its class.
bool is_cache_of_method(const EdgeInFix& at) {
  const Snapshot& snapshot = at.snapshot;
  if (at.edge.edges.holder_shape != Shape::Cache) return false;
  const std::string_view function = scope_name(snapshot, at.edge.edges.scope);
  const auto declares = [&](ClassId type) {
    return snapshot.strings[snapshot.classes[type].name] == function.substr(0, function.rfind('.'));
  };
  for (const EdgeId edge : snapshot.edges(snapshot.holder(at.edge.sample))) {
    const NodeId key = snapshot.target[edge];
    if (snapshot.label(edge).kind != LabelKind::Key || snapshot.shape(key) != Shape::Tuple ||
        snapshot.edges(key).size() == 0)
      continue;
    const ClassId type = snapshot.class_of[snapshot.target[*snapshot.edges(key).begin()]];
    return declares(type) || std::ranges::any_of(snapshot.ancestors_of(type), declares);
  }
  return false;
}

EditKind edit_of_entries(const EdgeInFix& at) {
  const FixEdge& edge = at.edge;
  if (edge.edges.native) return EditKind::RemoveNativeEntries;
  // No name leads to it, so the origin of its class says nothing of whose it is.
  if (at.is_dead() && edge.edges.parent == EdgeClassId::None &&
      edge.edges.origin == Origin::Standard && edge.edges.holder_shape != Shape::Cache)
    return EditKind::BreakContainerCycle;
  if (edge.edges.holder_shape == Shape::Cache) return EditKind::LimitCache;
  if (at.is_dead() && !edge.source.in_user_code &&
      !libraries::ask(&Library::is_registry, at.snapshot, edge.edges))
    return EditKind::BreakContainerCycle;
  if (edge.edges.bounded) return EditKind::LowerMaxlen;
  if (edge.edges.top.kind == LabelKind::Default) return EditKind::DefaultToNone;
  return edge.source.in_user_code ? EditKind::RemoveEntries : EditKind::RemoveLibraryEntries;
}

EditKind kind_of_edit(const EdgeInFix& at) {
  const EdgeClass& edges = at.edge.edges;
  const EditKind usual = at.edge.reason->edit;
  if (is_cache_of_method(at)) return EditKind::CacheOnInstance;
  switch (usual) {
    case EditKind::RemoveEntries: return edit_of_entries(at);
    case EditKind::CaptureLess: return at.edge.source.identity_only ? EditKind::CaptureId : usual;
    case EditKind::WeakenReference:
      if (at.snapshot.strings[edges.name] == "__dict__") return EditKind::DefineAccessors;
      return at.holder == at.target ? EditKind::UseProperty : usual;
    case EditKind::ClearWhenDone:
      if (at.edge.observation && !at.edge.observation->method_of_target.empty() &&
          edges.kind == LabelKind::Attribute)
        return EditKind::WeakenReference;
      return at.snapshot.shape(at.target) == Shape::Generator ? EditKind::CloseGenerator : usual;
    case EditKind::DropOwner:
      if (edges.native) return EditKind::RemoveNativeEntries;
      return edges.kind == LabelKind::ContextValue ? EditKind::ResetContextVar : usual;
    default: return usual;
  }
}

}  // namespace

Edit edit_for(const EdgeInFix& at) {
  const EdgeClass& edges = at.edge.edges;
  return {.kind = kind_of_edit(at),
          .reference = edges.noun,
          .container = edges.is_entries() ? edges.container.noun : edges.noun,
          .variable = std::string(at.snapshot.strings[edges.name]),
          .function = std::string(without_locals(scope_name(at.snapshot, edges.scope)))};
}

}  // namespace unpin
