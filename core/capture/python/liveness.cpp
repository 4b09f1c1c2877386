#include "capture/python/liveness.h"

#include "capture/python/control_flow.h"

namespace unpin::python {
namespace {

/// Whether some way on from `pending` reads `slot` before it assigns or deletes it.
bool is_read_again(const ControlFlow& flow, std::vector<size_t> pending, uint32_t slot) {
  const std::vector<Instruction>& code = flow.instructions();
  std::vector<bool> seen(code.size());
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    if (seen[index]) continue;
    seen[index] = true;
    const Op op = code[index].op;
    if (code[index].argument == slot) {
      if (op == Op::LoadFast || op == Op::LoadCell || op == Op::LoadClosure) return true;
      if (op == Op::StoreFast || op == Op::DeleteFast) continue;
    }
    flow.for_each_successor(index, [&](size_t next) { pending.push_back(next); });
  }
  return false;
}

}  // namespace

std::vector<bool> locals_still_needed(Memory& memory, const Layout& layout, Address code,
                                      uint32_t offset, uint64_t slots) {
  const ControlFlow flow(memory, layout, code);
  std::vector<bool> needed(slots, true);
  if (flow.index_of(offset) == flow.instructions().size()) return needed;
  const std::vector<size_t> starts = flow.starts_at(offset);
  for (uint32_t slot = 0; slot < needed.size(); ++slot)
    needed[slot] = is_read_again(flow, starts, slot);
  return needed;
}

}  // namespace unpin::python
