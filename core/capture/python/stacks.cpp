#include "capture/python/stacks.h"

#include "capture/python/frames.h"

namespace unpin::python {

void record_stacks(Walker& walker, IdRange<NodeId> roots) {
  const Snapshot& draft = walker.draft();
  StackId stack = StackId::None;
  for (const NodeId node : roots) {
    if (draft.shape(node) != Shape::Frame) {
      stack = StackId::None;
      continue;
    }
    const ScopeId scope = draft.scope(node);
    const uint32_t line =
        scope == ScopeId::None ? 0 : current_line(walker.heap(), draft.address[node]);
    stack = walker.builder().stack({.caller = stack, .scope = scope, .line = line});
    walker.builder().add_running_frame(node, stack);
  }
}

}  // namespace unpin::python
