#include "capture/python/exit_handlers.h"

namespace unpin::python {
namespace {

using platform::kWord;

/// Before 3.14, atexit's state is {callback** array; int count; int capacity}, and a callback is
/// {function, args, kwargs}.
Pointers handlers_at(Walker& walker, Address state) {
  const auto count = walker.memory().get<uint32_t>(state + kWord);
  const auto capacity = walker.memory().get<uint32_t>(state + kWord + 4);
  if (capacity < 32 || capacity % 16 != 0 || count > capacity) return {};
  return {walker.memory(), walker.memory().pointer(state), count};
}

bool has_handlers(Walker& walker, Address state) {
  const Pointers handlers = handlers_at(walker, state);
  bool found = false;
  for (uint64_t index = 0; index < handlers.size(); ++index) {
    if (handlers[index] == Address::Null) continue;
    const Address arguments = walker.memory().pointer(handlers[index] + kWord);
    if (!walker.values().has_type_flag(arguments, abi::kTupleFlag)) return false;
    found = true;
  }
  return found;
}

}  // namespace

Address find_exit_handlers(Walker& walker, Address interpreter) {
  const Layout& layout = walker.layout();
  const Values& values = walker.values();
  if (layout.interpreter.exit_handlers != 0) {
    const Address list = interpreter + layout.interpreter.exit_handlers;
    return values.has_type_flag(walker.memory().pointer(list), abi::kListFlag) ? list
                                                                               : Address::Null;
  }
  if (layout.minor == 9) {
    constexpr uint64_t kModuleState = 32;
    const Address modules = walker.memory().pointer(interpreter + layout.interpreter.modules);
    const Address state = values.field(values.lookup(modules, "atexit"), kModuleState);
    return has_handlers(walker, state) ? state : Address::Null;
  }
  // Its place in the interpreter is no stable interface, so it is found by its shape.
  constexpr uint64_t kSearched = 8192;
  const Address first = interpreter + layout.interpreter.modules;
  for (Address state = first; state < first + kSearched; state = state + kWord) {
    if (has_handlers(walker, state)) return state;
  }
  return Address::Null;
}

void read_exit_handlers(Walker& walker, const Object& root) {
  if (walker.layout().interpreter.exit_handlers != 0) {
    const EdgeId list = walker.link(walker.memory().pointer(root.address), walker.labels().through);
    if (list != EdgeId::None) walker.builder().fold(root.node, list);
    return;
  }
  const Pointers handlers = handlers_at(walker, root.address);
  for (uint64_t index = 0; index < handlers.size(); ++index) {
    const Pointers call(walker.memory(), handlers[index], 3);
    for (uint64_t part = 0; part < call.size(); ++part)
      walker.link(call[part], walker.labels().item);
  }
}

}  // namespace unpin::python
