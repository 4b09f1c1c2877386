#include "analysis/fixes/weak_safety.h"
#include "analysis/diagnosis/former_names.h"

namespace unpin {

bool has_another_owner(const EdgeInFix& at, NodeId node) {
  // Whoever uses the holder has it.
  if (node == at.holder) return true;
  if (node != at.target) {
    // A bound method's object has its reference from the method, and needs one more.
    return at.snapshot.owners[node] > 1 || at.edge.source.passes_self;
  }
  if (at.edge.edges.kind == LabelKind::Capture && at.snapshot.strings[at.edge.edges.name] == "self")
    return true;
  // In a dead cycle every owner is gone, so the counts cannot tell who came first. The code can: an
  // owner hands itself to what it makes, and is never made by the statement that stores it.
  if (at.edge.observation && !at.edge.observation->method_of_target.empty()) return true;
  const SourceFacts& source = at.edge.source;
  if (!at.is_dead()) return at.snapshot.owners[node] > 1 || source.from_argument;
  // Two fixes of one cycle point in opposite directions, and only one of them at the owner.
  return &at.fix == &at.finding.fixes.front() && !source.from_call &&
         (source.passes_self || is_backward_name(at.snapshot.strings[at.edge.edges.name]) ||
          (source.in_constructor && (source.from_argument || at.snapshot.owners[node] > 1)));
}

}  // namespace unpin
