#include "ledger/python_blocks.h"

namespace unpin::ledger {
namespace {

namespace abi = python::abi;

// An object follows its collector's header and, before that, its managed dict.
constexpr uint64_t kGrain = 16, kLongestPrefix = 32;

/// What a block has room for, less the guards of PYTHONMALLOC=debug and -X dev.
Block without_guards(Memory& memory, Block block) {
  constexpr uint64_t kObjectGuard = 0xFDFDFDFDFDFDFD00U | uint64_t{'o'};
  if (block.size <= 2 * kGrain || memory.word(block.start + platform::kWord) != kObjectGuard)
    return block;
  return {block.start + kGrain,
          std::min(block.size - kGrain, __builtin_bswap64(memory.word(block.start)))};
}

uint64_t prefix_of(const python::Type& type) {
  constexpr uint64_t kManagedWeakListFlag = 1U << 3U;
  return (type.has(abi::kGcFlag) ? abi::kGcHeader : 0) +
         (type.has(abi::kManagedDictFlag | kManagedWeakListFlag) ? kGrain : 0);
}

}  // namespace

bool is_accounted_for(const python::Walker& walker, Block block) {
  for (uint64_t offset = 0; offset <= kGrain + kLongestPrefix && offset + kGrain <= block.size;
       offset += kGrain) {
    if (walker.is_accounted_for(block.start + offset)) return true;
  }
  return false;
}

Address python_object_in(python::Walker& walker, Block block) {
  constexpr uint64_t kShortestString = 41, kSlack = 32;
  block = without_guards(walker.memory(), block);
  const View bytes = walker.memory().view(block.start, std::min(block.size, 2 * kLongestPrefix));
  for (uint64_t offset = 0; offset <= kLongestPrefix; offset += kGrain) {
    const python::Type* type = walker.types().known_at(bytes.pointer(offset + abi::kType));
    if (type == nullptr || prefix_of(*type) != offset || type->has(abi::kTypeFlag)) continue;
    const bool is_string = type->has(abi::kStringFlag);
    const uint64_t least = offset + (is_string ? kShortestString : type->basic_size);
    const bool is_fixed = !is_string && type->item_size == 0;
    if (least <= block.size && (!is_fixed || block.size <= least + kSlack))
      return block.start + offset;
  }
  return Address::Null;
}

bool is_on_a_free_list(python::Walker& walker, Block block) {
  // A dict's smallest table: no owner, 8 slots, 8 bytes of indices, string keys.
  constexpr uint64_t kSmallestKeys = 0x010303, kKeysMask = 0xFFFFFF;
  Memory& memory = walker.memory();
  if (memory.word(block.start) == 0 &&
      (memory.word(block.start + platform::kWord) & kKeysMask) == kSmallestKeys)
    return true;
  const Address object = python_object_in(walker, block);
  return object != Address::Null && memory.word(object + abi::kRefcount) == 0;
}

// A C type that has a tp_traverse, and neither a dict nor Cython's fields to account for it.
bool shows_native_references(python::Walker& walker, const python::Type& type) {
  if (type.shows_native_references) return true;
  Memory& memory = walker.memory();
  const python::Values& values = walker.values();
  const Address of_class_statements = memory.pointer(
      values.lookup(walker.globals_of("_frozen_importlib"), "ModuleSpec") + abi::kTpTraverse);
  Address layer = type.address;
  for (int depth = 0; depth < 64 && memory.pointer(layer + abi::kTpTraverse) == of_class_statements;
       ++depth)
    layer = memory.pointer(layer + abi::kTpBase);
  const Address members = memory.pointer(layer + abi::kTpDict);
  const auto has_member = [&](std::string_view name) {
    return values.lookup(members, name) != Address::Null;
  };
  const uint64_t flags = memory.word(layer + abi::kTpFlags);
  return (flags & abi::kGcFlag) != 0 && (flags & abi::kManagedDictFlag) == 0 &&
         memory.word(layer + abi::kTpDictOffset) == 0 && !has_member("__reduce_cython__") &&
         !has_member("__setstate__") && !has_member("__pyx_vtable__");
}

}  // namespace unpin::ledger
