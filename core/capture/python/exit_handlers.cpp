#include "capture/python/exit_handlers.h"

namespace unpin::python {
namespace {

using platform::kWord;

/// Before 3.14, atexit's state is {callback** array; int count; int capacity}, and a callback is
/// {function, args, kwargs}.
Pointers handlers_at(HeapView& heap, Address state) {
  const auto count = heap.memory().get<uint32_t>(state + kWord);
  const auto capacity = heap.memory().get<uint32_t>(state + kWord + 4);
  if (capacity < 32 || capacity % 16 != 0 || count > capacity) return {};
  return {heap.memory(), heap.memory().pointer(state), count};
}

bool has_handlers(HeapView& heap, Address state) {
  const Pointers handlers = handlers_at(heap, state);
  bool found = false;
  for (uint64_t index = 0; index < handlers.size(); ++index) {
    if (handlers[index] == Address::Null) continue;
    const Address arguments = heap.memory().pointer(handlers[index] + kWord);
    if (!heap.values().has_type_flag(arguments, abi::kTupleFlag)) return false;
    found = true;
  }
  return found;
}

}  // namespace

Address find_exit_handlers(HeapView& heap, Address interpreter) {
  const Layout& layout = heap.layout();
  const Values& values = heap.values();
  if (layout.interpreter.exit_handlers != 0) {
    const Address list = interpreter + layout.interpreter.exit_handlers;
    return values.has_type_flag(heap.memory().pointer(list), abi::kListFlag) ? list : Address::Null;
  }
  if (layout.minor == 9) {
    constexpr uint64_t kModuleState = 32;
    const Address modules = heap.memory().pointer(interpreter + layout.interpreter.modules);
    const Address state = values.field(values.lookup(modules, "atexit"), kModuleState);
    return has_handlers(heap, state) ? state : Address::Null;
  }
  // Its place in the interpreter is no stable interface, so it is found by its shape.
  constexpr uint64_t kSearched = 8192;
  const Address first = interpreter + layout.interpreter.modules;
  for (Address state = first; state < first + kSearched; state = state + kWord) {
    if (has_handlers(heap, state)) return state;
  }
  return Address::Null;
}

void read_exit_handlers(HeapView& heap, const Object& root, Readout& out) {
  if (heap.layout().interpreter.exit_handlers != 0) {
    out.link(heap.memory().pointer(root.address), heap.labels().through, NodeFlag::Folded);
    return;
  }
  const Pointers handlers = handlers_at(heap, root.address);
  for (uint64_t index = 0; index < handlers.size(); ++index) {
    const Pointers call(heap.memory(), handlers[index], 3);
    for (uint64_t part = 0; part < call.size(); ++part) out.link(call[part], heap.labels().item);
  }
}

}  // namespace unpin::python
