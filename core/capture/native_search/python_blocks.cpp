#include "capture/native_search/python_blocks.h"

#include "capture/target/ranges.h"

namespace unpin::native_search {
namespace {

namespace abi = python::abi;

// An object follows its collector's header and, before that, its managed dict.
constexpr uint64_t kGrain = 16, kLongestPrefix = 32;

/// What a block has room for, less the guards of PYTHONMALLOC=debug and -X dev.
malloc::Block without_guards(Memory& memory, malloc::Block block) {
  if (block.size <= 2 * kGrain || memory.word(block.start + platform::kWord) != abi::kObjectGuard)
    return block;
  return {block.start + kGrain,
          std::min(block.size - kGrain, __builtin_bswap64(memory.word(block.start)))};
}

uint64_t prefix_of(const python::Type& type, const python::Layout& layout) {
  return (type.has(abi::kGcFlag) ? layout.gc_header : 0) +
         (type.has(abi::kManagedDictFlag | abi::kManagedWeakListFlag) ? kGrain : 0);
}

/// Whether two words could be the collector's header: that of an untracked object, or one that a
/// neighbour on its list confirms. A collection keeps a count in the second word, and sets a flag.
bool is_gc_header(Memory& memory, Address header) {
  constexpr uint64_t kCollecting = 2;
  const auto link = [&](Address at) { return Address{memory.word(at) & ~abi::kGcLinkFlags}; };
  const Address previous = header + platform::kWord;
  return link(header) == Address::Null || (memory.word(previous) & kCollecting) != 0 ||
         link(link(header) + platform::kWord) == header || link(link(previous)) == header;
}

/// A dict's smallest table, with no owner: 8 slots, and from 3.11 string keys.
bool is_spare_dict_table(Memory& memory, const python::Layout& layout, malloc::Block block) {
  constexpr uint64_t kSmallestKeys = 0x010303, kKeysMask = 0xFFFFFF, kSmallestSize = 8;
  const uint64_t count = memory.word(block.start),
                 size = memory.word(block.start + platform::kWord);
  const bool is_link = layout.has_linked_free_lists && memory.is_mapped(Address{count}, 1);
  if (count != 0 && !is_link) return false;
  constexpr uint64_t kTableBytes = 168;
  return layout.has_typed_dict_keys ? (size & kKeysMask) == kSmallestKeys
                                    : size == kSmallestSize && block.size >= kTableBytes &&
                                          block.size < kTableBytes + 2 * kGrain;
}

}  // namespace

std::vector<AddressRange> interpreter_states(python::HeapView& heap) {
  std::vector<AddressRange> states;
  for (const Address state : heap.python().states(heap.memory()))
    states.push_back({state, state + heap.layout().interpreter.size});
  return united(std::move(states));
}

bool is_accounted_for(const python::Walker& walker, malloc::Block block) {
  return walker.is_accounted_for(
      block.start, std::min(block.size / kGrain * kGrain, 2 * kGrain + kLongestPrefix));
}

void meet_types_in(python::HeapView& heap, malloc::Block block) {
  block = without_guards(heap.memory(), block);
  for (uint64_t offset = 0; offset <= kLongestPrefix && offset < block.size; offset += kGrain)
    heap.types().at(heap.values().type_of(block.start + offset));
}

Address python_object_in(python::HeapView& heap, malloc::Block block) {
  constexpr uint64_t kShortestString = 41, kSlack = 32, kLargestPooled = 512;
  block = without_guards(heap.memory(), block);
  const python::Layout& layout = heap.layout();
  const View bytes = heap.memory().view(block.start, std::min(block.size, 2 * kLongestPrefix));
  for (uint64_t offset = 0; offset <= kLongestPrefix; offset += kGrain) {
    const python::Type* type =
        heap.types().known_at(bytes.pointer(offset + layout.longer_header + abi::kType));
    if (type == nullptr || prefix_of(*type, layout) != offset || type->has(abi::kTypeFlag))
      continue;
    if (type->has(abi::kGcFlag) && !layout.is_free_threaded &&
        !is_gc_header(heap.memory(), block.start + (offset - abi::kGcHeader)))
      continue;
    const bool is_string = type->has(abi::kStringFlag);
    const uint64_t least =
        offset + layout.longer_header + (is_string ? kShortestString : type->basic_size);
    const bool is_fixed = !is_string && type->item_size == 0 && !type->has(abi::kInlineValuesFlag);
    // Size classes are up to a quarter apart. glibc's sizes are odd numbers of words.
    const bool has_classes =
        layout.is_free_threaded || (block.size > kLargestPooled && block.size % kGrain == 0);
    const uint64_t slack = has_classes ? std::max(kSlack, least / 4) : kSlack;
    if (least <= block.size && (!is_fixed || block.size <= least + slack))
      return block.start + offset;
  }
  return Address::Null;
}

bool is_on_a_free_list(python::HeapView& heap, malloc::Block block) {
  if (is_spare_dict_table(heap.memory(), heap.layout(), block)) return true;
  const Address object = python_object_in(heap, block);
  return object != Address::Null && heap.counts().owners(object) == 0;
}

// A C type that has a tp_traverse, and neither a dict nor Cython's fields to account for it.
bool shows_native_references(python::Walker& walker, const python::Type& type) {
  if (type.shows_native_references) return true;
  const python::Values& values = walker.values();
  const Address of_class_statements = values.field(
      values.lookup(walker.heap().globals_of("_frozen_importlib"), "ModuleSpec"), abi::kTpTraverse);
  Address layer = type.address;
  for (int depth = 0; depth < 64 && values.field(layer, abi::kTpTraverse) == of_class_statements;
       ++depth)
    layer = values.field(layer, abi::kTpBase);
  const Address members = values.field(layer, abi::kTpDict);
  const auto has_member = [&](std::string_view name) {
    return values.lookup(members, name) != Address::Null;
  };
  const uint64_t flags = values.word(layer, abi::kTpFlags);
  return (flags & abi::kGcFlag) != 0 && (flags & abi::kManagedDictFlag) == 0 &&
         values.word(layer, abi::kTpDictOffset) == 0 && !has_member("__reduce_cython__") &&
         !has_member("__setstate__") && !has_member("__pyx_vtable__");
}

}  // namespace unpin::native_search
