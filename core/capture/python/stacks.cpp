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

StackId read_calls(Walker& walker, Address first, uint64_t count) {
  constexpr uint64_t kMostCalls = 256;
  StackId stack = StackId::None;
  for (uint64_t index = std::min(count, kMostCalls); index-- > 0;) {
    const View call = walker.memory().view(first + index * kCallSize, kCallSize);
    const Address code = call.pointer(0);
    const Type* type = walker.heap().type_of_object(code);
    if (type == nullptr || type->shape != Shape::Code) return StackId::None;
    stack = walker.builder().stack(
        {.caller = stack,
         .scope = walker.codes().at(code).scope,
         .line = line_at(walker.heap(), code, call.get<uint32_t>(platform::kWord) / 2)});
  }
  return stack;
}

}  // namespace unpin::python
