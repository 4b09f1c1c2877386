#include "capture/python/collector.h"

#include "capture/python/values.h"
#include "capture/target/ranges.h"

namespace unpin::python {
namespace {

using platform::kWord;

Address next_link(Memory& memory, Address link) {
  return Address{memory.word(link) & ~abi::kGcLinkFlags};
}

Address previous_link(Memory& memory, Address link) {
  return Address{memory.word(link + kWord) & ~abi::kGcLinkFlags};
}

bool is_closed_at(Memory& memory, Address link) {
  return previous_link(memory, next_link(memory, link)) == link &&
         next_link(memory, previous_link(memory, link)) == link;
}

/// While it looks for garbage, the collector keeps counts in place of the backward links.
bool has_a_broken_generation(Memory& memory, const Interpreter& python) {
  constexpr uint64_t kGenerations = 3;
  const Layout& layout = *python.layout;
  for (const Address state : python.states(memory)) {
    for (uint64_t index = 0; index < kGenerations; ++index) {
      const Address head =
          state + layout.interpreter.gc + layout.gc.generations + index * abi::kGenerationSize;
      if (!is_closed_at(memory, head) || !is_closed_at(memory, previous_link(memory, head)))
        return true;
    }
  }
  return false;
}

/// While it frees garbage, the collector keeps it on lists whose heads are local variables.
bool has_garbage_on_stack(Memory& memory, const Interpreter& python, Address stack_pointer) {
  constexpr uint64_t kDeepestStack = uint64_t{8} << 20U;
  const Mapping* stack = holding(memory.mappings(), stack_pointer);
  if (stack == nullptr) return false;
  const Values values(memory, *python.layout);
  const Address end = std::min(stack->range.end, stack_pointer + kDeepestStack);
  for (Address head = round_up(stack_pointer, kWord); head < end; head = head + kWord) {
    const Address first = next_link(memory, head);
    if (first != head && memory.is_mapped(first, abi::kGcHeader) &&
        previous_link(memory, first) == head &&
        values.has_type_flag(first + abi::kGcHeader, abi::kGcFlag))
      return true;
  }
  return false;
}

}  // namespace

bool shows_a_collection(Memory& memory, const Interpreter& python,
                        std::span<const Registers> threads) {
  // A free-threaded build has no lists to show one by.
  if (python.layout->is_free_threaded) return false;
  return has_a_broken_generation(memory, python) ||
         std::ranges::any_of(threads, [&](const Registers& thread) {
           return has_garbage_on_stack(memory, python, thread.stack_pointer);
         });
}

}  // namespace unpin::python
