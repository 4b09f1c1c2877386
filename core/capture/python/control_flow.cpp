#include "capture/python/control_flow.h"

#include <algorithm>

namespace unpin::python {

ControlFlow::ControlFlow(Memory& memory, const Layout& layout, Address code)
    : instructions_(decode_bytecode(memory, layout, code)) {
  if (layout.code.handlers == 0) return;
  const Values values(memory, layout);
  const View table = values.bytes(values.field(code, layout.code.handlers));
  uint64_t position = 0;
  const auto varint = [&] {
    uint32_t value = 0;
    uint8_t byte = 0;
    do {
      byte = table.get<uint8_t>(position++);
      value = value << 6U | (byte & 63U);
    } while ((byte & 64U) != 0);
    return value;
  };
  while (position < table.size()) {
    const uint32_t start = varint();
    const uint32_t end = start + varint();
    handlers_.push_back({start, end, varint()});
    varint();
  }
}

size_t ControlFlow::index_of(uint32_t offset) const {
  return std::ranges::lower_bound(instructions_, offset, {}, &Instruction::offset) -
         instructions_.begin();
}

std::vector<size_t> ControlFlow::starts_at(uint32_t offset) const {
  std::vector<size_t> starts{index_of(offset)};
  // Before 3.11 there is no table of handlers, and each comes after all that it guards.
  for (const Instruction& each : instructions_) {
    if (each.op == Op::Try && each.offset < offset && offset < each.argument)
      starts.push_back(index_of(each.argument));
  }
  std::erase(starts, instructions_.size());
  return starts;
}

size_t ControlFlow::handler_of(uint32_t offset) const {
  const auto handler = std::ranges::upper_bound(handlers_, offset, {}, &Handler::end);
  return handler != handlers_.end() && handler->start <= offset ? index_of(handler->target)
                                                                : instructions_.size();
}

}  // namespace unpin::python
