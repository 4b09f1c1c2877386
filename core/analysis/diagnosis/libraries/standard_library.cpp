#include <fmt/format.h>

#include "analysis/diagnosis/libraries/library.h"

// Python's own atexit, asyncio and weakref.
namespace unpin::libraries {
namespace {

bool is_under_exit_handlers(const Snapshot& snapshot, const EdgeClass& edges) {
  return edges.top.holder != ClassId::None &&
         snapshot.strings[snapshot.classes[edges.top.holder].name] == kExitHandlers;
}

std::optional<Remedy> standard_remedy(const Edit& edit, const EdgeInFix& at) {
  const EdgeClass& edges = at.edge.edges;
  if (removes_entries(edit.kind) && is_under_exit_handlers(at.snapshot, edges)) {
    return Remedy{EditKind::CallLibrary,
                  "An exit handler lives as long as the process: call atexit.unregister when its "
                  "object is done with."};
  }
  if (edit.kind == EditKind::WeakenPathToKey &&
      at.snapshot.strings[edges.top.name] == "_registry" &&
      is_subclass(at.snapshot, edges.top.holder, "weakref", "finalize")) {
    return Remedy{EditKind::PassAsArguments,
                  "weakref.finalize keeps its callback and arguments until the object dies, and "
                  "these lead back to the object: pass a plain function, and only the values that "
                  "it needs."};
  }
  return std::nullopt;
}

std::string waiting_coroutine(const Snapshot& snapshot, const Hop& hop, const FixEdge& cut) {
  if (!cut.is(reasons::kEntries) || class_name(snapshot, hop.to) != "coroutine" ||
      !snapshot.has(hop.to, NodeFlag::Suspended))
    return {};
  return fmt::format(
      "Each is in a call of {} that still waits: cancel its task, or finish what it awaits.",
      without_locals(scope_name(snapshot, snapshot.scope(hop.to))));
}

std::string_view atexit_register(const Snapshot& snapshot, const EdgeClass& edges,
                                 const SourceFacts& source) {
  return edges.is_entries() && !source.in_user_code && is_under_exit_handlers(snapshot, edges)
             ? "register"
             : "";
}

bool is_from_weakref(const Snapshot& snapshot, NodeId node) {
  const ClassId type = snapshot.class_of[node];
  return is_subclass(snapshot, type, "weakref", "WeakKeyDictionary") ||
         is_subclass(snapshot, type, "weakref", "WeakValueDictionary") ||
         is_subclass(snapshot, type, "_weakrefset", "WeakSet");
}

}  // namespace

const Library kStandardLibrary{.remedy = standard_remedy,
                               .cause = waiting_coroutine,
                               .storing_call = atexit_register,
                               .is_weak_container = is_from_weakref};

}  // namespace unpin::libraries
