#include "capture/python/liveness.h"

#include <algorithm>
#include <span>

#include "capture/python/bytecode.h"

namespace unpin::python {
namespace {

struct Handler {
  uint32_t start, end, target;
};

std::vector<Handler> decode_handlers(View table) {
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
  std::vector<Handler> handlers;
  while (position < table.size()) {
    const uint32_t start = varint();
    const uint32_t end = start + varint();
    handlers.push_back({start, end, varint()});
    varint();
  }
  return handlers;
}

/// Whether some way on from the offsets `starts` reads `slot` before it assigns or deletes it.
bool is_read_again(const std::vector<Instruction>& code, const std::vector<Handler>& handlers,
                   std::span<const uint32_t> starts, uint32_t slot) {
  const auto index_of = [&](uint32_t offset) {
    return static_cast<size_t>(std::ranges::lower_bound(code, offset, {}, &Instruction::offset) -
                               code.begin());
  };
  std::vector<bool> seen(code.size());
  std::vector<size_t> pending;
  for (const uint32_t start : starts) pending.push_back(index_of(start));
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    if (index >= code.size() || seen[index]) continue;
    seen[index] = true;
    const Op op = code[index].op;
    if (code[index].argument == slot) {
      if (op == Op::LoadFast || op == Op::LoadCell || op == Op::LoadClosure) return true;
      if (op == Op::StoreFast || op == Op::DeleteFast) continue;
    }
    const auto handler = std::ranges::upper_bound(handlers, code[index].offset, {}, &Handler::end);
    if (handler != handlers.end() && handler->start <= code[index].offset) {
      pending.push_back(index_of(handler->target));
    }
    if (is_jump(op)) pending.push_back(index_of(code[index].argument));
    if (op != Op::Exit && op != Op::Jump && op != Op::JumpBack) pending.push_back(index + 1);
  }
  return false;
}

}  // namespace

std::vector<bool> locals_still_needed(Memory& memory, const Layout& layout, Address code,
                                      uint32_t offset, uint64_t slots) {
  const Values values(memory, layout);
  const std::vector<Instruction> instructions = decode_bytecode(memory, layout, code);
  std::vector<bool> needed(slots, true);
  if (instructions.empty() || instructions.back().offset < offset) return needed;
  std::vector<Handler> handlers;
  if (layout.code.handlers != 0)
    handlers = decode_handlers(values.bytes(values.field(code, layout.code.handlers)));
  // Without that table, a handler comes after all that it guards.
  std::vector<uint32_t> starts{offset};
  for (const Instruction& each : instructions) {
    if (each.op == Op::Try && each.offset < offset && offset < each.argument)
      starts.push_back(each.argument);
  }
  for (uint32_t slot = 0; slot < needed.size(); ++slot)
    needed[slot] = is_read_again(instructions, handlers, starts, slot);
  return needed;
}

}  // namespace unpin::python
