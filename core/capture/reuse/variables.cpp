#include "capture/reuse/variables.h"

#include "capture/native_search/python_blocks.h"
#include "capture/target/ranges.h"

namespace unpin::reuse {

bool matters_to_search(python::HeapView& heap, const MemoryUses& uses, Address value) {
  const Address untagged = value - raw(value) % platform::kWord;
  if (!uses.wanted.contains(untagged)) return uses.is_native(value);
  // Stacks are full of stale pointers to names, and a number or a string leads to nothing.
  const python::Type* type = heap.type_of_object(untagged);
  return type == nullptr || !type->is_leaf;
}

std::optional<CachedNames> CachedNames::among(std::span<const Address> words,
                                              python::HeapView& heap, const MemoryUses& uses) {
  const std::vector<AddressRange> states = native_search::interpreter_states(heap);
  CachedNames names;
  for (const Address word : words) {
    const Address value = heap.memory().pointer(word);
    const python::Type* type = covers(states, word) ? heap.type_of_object(value) : nullptr;
    if (type != nullptr && type->shape == Shape::Text) {
      const uint32_t owners = heap.counts().owners(value);
      if (owners != python::Counts::kImmortal && ++names.references_[value] == owners)
        names.held_alone_.insert(value);
    } else if (matters_to_search(heap, uses, value)) {
      return std::nullopt;
    }
  }
  return names;
}

}  // namespace unpin::reuse
