#include "capture/python/object_reader.h"
#include "capture/python/readers.h"

namespace unpin::python {
namespace {

using platform::kWord;

void read_tuple(HeapView& heap, const Object& tuple, Readout& out) {
  const Pointers items(heap.memory(), tuple.body + heap.layout().tuple_items,
                       std::max(tuple.bytes.word(abi::kSize), tuple.type.least_items));
  const std::vector<LabelId>& names = tuple.type.item_labels;
  if (names.empty()) {
    out.link_items(items, heap.labels().item);
  } else {
    for (uint64_t index = 0; index < items.size(); ++index)
      out.link_batched(items[index], index < names.size() ? names[index] : heap.labels().item);
  }
  out.add_size(items.size() * kWord);
}

void read_list(HeapView& heap, const Object& list, Readout& out) {
  constexpr uint64_t kItems = 24;
  const Pointers items(heap.memory(), list.bytes.pointer(kItems), list.bytes.word(abi::kSize));
  out.claim(list.bytes.pointer(kItems));
  out.link_items(items, heap.labels().item);
  out.add_size(items.size() * kWord);
}

/// The table of interned strings does not count its references, yet from 3.14 the collector lists
/// it. Only the interpreter's pointer to it tells it from a program's table of the same kind.
bool is_table_of_interned_strings(HeapView& heap, Address dict) {
  constexpr uint64_t kSearched = 4096;
  if (heap.layout().minor < 14 || !heap.values().is_like_interned_strings(dict)) return false;
  for (const Address state : heap.python().states(heap.memory())) {
    const Pointers last_fields(heap.memory(), state + heap.layout().interpreter.size - kSearched,
                               kSearched / kWord);
    for (uint64_t index = 0; index < last_fields.size(); ++index) {
      if (last_fields[index] == dict) return true;
    }
  }
  return false;
}

void read_dict(HeapView& heap, const Object& dict, Readout& out) {
  const Address keys = dict.bytes.pointer(kDictKeys);
  if (const Address values = dict.bytes.pointer(kDictValues); values != Address::Null) {
    read_split_values(heap, dict, keys, values, LabelKind::Value, out);
    // The collector reaches values that are still inside their instance by way of that.
    constexpr uint64_t kIsEmbedded = 2;
    if (heap.layout().instance_values == InstanceValues::Inline &&
        heap.memory().get<uint8_t>(values + kIsEmbedded) != 0)
      out.flags().set(NodeFlag::Tracked);
    return;
  }
  out.claim(keys);
  const DictEntries entries(heap.memory(), heap.layout(), keys);
  if (entries.key(0) == entries.value(0) && is_table_of_interned_strings(heap, dict.address))
    return;
  out.link_entries(entries);
  out.add_size(entries.bytes());
}

// The list that gives the order owns a second reference to each key.
void read_ordered_dict(HeapView& heap, const Object& dict, Readout& out) {
  constexpr uint64_t kFirst = 48, kNodeKey = 0, kNodeNext = 16;
  read_dict(heap, dict, out);
  Memory& memory = heap.memory();
  Address node = dict.bytes.pointer(kFirst);
  for (uint64_t left = heap.values().entries(dict.address).size();
       left > 0 && node != Address::Null; --left, node = memory.pointer(node + kNodeNext)) {
    out.claim(node);
    out.link(memory.pointer(node + kNodeKey), heap.labels().key);
  }
}

void read_set(HeapView& heap, const Object& set, Readout& out) {
  constexpr uint64_t kMask = 32, kTable = 40;
  constexpr Address kDeletedHash{~uint64_t{0}};
  const Pointers table(heap.memory(), set.bytes.pointer(kTable), 2 * (set.bytes.word(kMask) + 1));
  for (uint64_t index = 0; index < table.size(); index += 2) {
    if (table[index + 1] != kDeletedHash) out.link_batched(table[index], heap.labels().element);
  }
  out.claim(set.bytes.pointer(kTable));
  out.add_size(table.size() * kWord);
}

/// A negative limit stands for none.
void set_size_limit(int64_t limit, Readout& out) {
  if (limit < 0) return;
  out.flags().set(NodeFlag::Bounded);
  out.set_detail(static_cast<uint32_t>(std::min<int64_t>(limit, kNone - 1)));
}

void read_deque(HeapView& heap, const Object& deque, Readout& out) {
  constexpr uint64_t kLeftBlock = 24, kLeftIndex = 40, kMaxLength = 64, kBlockLength = 64;
  set_size_limit(deque.bytes.get<int64_t>(kMaxLength), out);
  Address block = deque.bytes.pointer(kLeftBlock);
  Address previous{};
  uint64_t first = deque.bytes.word(kLeftIndex);
  for (uint64_t left = deque.bytes.word(abi::kSize); left > 0 && first < kBlockLength; first = 0) {
    const Pointers words(heap.memory(), block, kBlockLength + 2);
    // Each block points back at the one before, so damaged links cannot make a loop.
    if (words.size() == 0 || (previous != Address::Null && words[0] != previous)) return;
    const uint64_t count = std::min(kBlockLength - first, left);
    out.link_items(Pointers(heap.memory(), block + (1 + first) * kWord, count), heap.labels().item);
    left -= count;
    out.claim(block);
    out.add_size(words.size() * kWord);
    previous = std::exchange(block, words[kBlockLength + 1]);
    if (block == deque.bytes.pointer(kLeftBlock)) return;
  }
}

// A bounded cache keeps each entry in a link that both its dict and its list own.
void read_lru_cache(HeapView& heap, const Object& cache, Readout& out) {
  constexpr uint64_t kNext = 24, kTable = 72, kMaxSize = 96;
  const auto link_part = [&](Address part) {
    // The collector reaches these parts by way of the cache, so they count as tracked.
    out.link(part, heap.labels().through, Flags(NodeFlag::Folded).set(NodeFlag::Tracked));
  };
  const Address table = cache.bytes.pointer(kTable);
  link_part(table);
  set_size_limit(cache.bytes.get<int64_t>(kMaxSize), out);
  Address link = cache.bytes.pointer(kNext);
  for (uint64_t left = heap.values().entries(table).size(); left > 0 && link != cache.address;
       --left, link = heap.values().field(link, kNext)) {
    link_part(link);
  }
}

void read_ring_of_queue(HeapView& heap, const Object& queue, Readout& out) {
  constexpr uint64_t kFirst = 32, kItems = 40, kCapacity = 48, kCount = 56;
  const Pointers ring(heap.memory(), queue.bytes.pointer(kItems), queue.bytes.word(kCapacity));
  for (uint64_t index = 0; index < std::min(queue.bytes.word(kCount), ring.size()); ++index)
    out.link(ring[(queue.bytes.word(kFirst) + index) % ring.size()], heap.labels().item);
  out.claim(queue.bytes.pointer(kItems));
  out.add_size(ring.size() * kWord);
}

constexpr uint64_t kContextVariableName = 16;

// A node of the trie behind contextvars.Context: pairs of variable and value, or null and a node.
void read_context_pairs(HeapView& heap, const Object& node, Readout& out) {
  constexpr uint64_t kPairs = 32;
  const Pointers pairs(heap.memory(), node.body + kPairs, node.bytes.word(abi::kSize));
  for (uint64_t index = 0; index < pairs.size(); index += 2) {
    LabelId label = heap.labels().through;
    link_fixed(heap, out, pairs[index], "<variable>");
    if (heap.is_object(pairs[index])) {
      const Address name = heap.values().field(pairs[index], kContextVariableName);
      label = heap.label(LabelKind::ContextValue, heap.values().string(name));
    }
    out.link(pairs[index + 1], label);
  }
}

void read_context_branch(HeapView& heap, const Object& node, Readout& out) {
  constexpr uint64_t kChildren = 32;
  out.link_items(Pointers(heap.memory(), node.body + abi::kObjectHeader, kChildren),
                 heap.labels().through);
}

}  // namespace

void add_container_rules(HeapView& heap) {
  using enum LabelKind;
  const bool has_modules = heap.layout().minor >= 10;  // in the names of these types
  // clang-format off
  const std::vector<TypeRule> containers = {
      {"tuple", Shape::Tuple, read_tuple},
      {"list", Shape::List, read_list, {}, 40},
      {"dict", Shape::Dict, read_dict, {}, 48},
      {"frozendict", Shape::Dict, read_dict, {}, 56},
      {"set", Shape::Set, read_set, {}, 200},
      {"frozenset", Shape::Tuple, read_set, {}, 200},
      {"collections.OrderedDict", Shape::Dict, read_ordered_dict, {}, 112},
      {"collections.deque", Shape::List, read_deque, {}, 80},
      {"collections.deque", Shape::List, read_deque, {}, 216},
      {"mappingproxy", Shape::Object, {}, {{16, "<mapping>"}}, 24},
      {"functools._lru_cache_wrapper", Shape::Cache, read_lru_cache,
       {{88, "<function>"}, {112, "<marker>"}, {120, "<link type>"}, {128, "<info type>"}}, 152},
      {"functools._lru_cache_wrapper", Shape::Cache, read_lru_cache,
       {{88, "<function>"}, {112, "<info type>"}}, 136},
      {"functools._lru_list_elem", Shape::Object, {}, {{40, "", Key}, {48, "", Value}}, 56},
      {has_modules ? "_contextvars.Context" : "Context", Shape::Object, {}, {{16, "<previous context>"}, {24, "", Through}}, 48},
      {has_modules ? "_contextvars.ContextVar" : "ContextVar", Shape::Object, {},
       {{kContextVariableName, "name"}, {24, "default"}}, heap.layout().is_free_threaded ? 40U : 64U},
      {has_modules ? "_contextvars.Token" : "Token", Shape::Object, {}, {{16, "<context>"}, {24, "var"}, {32, "old_value"}}, 48},
      {"hamt", Shape::Object, {}, {{16, "", Through}}, 40},
      {"hamt_bitmap_node", Shape::Object, read_context_pairs, {}, 32},
      {"hamt_collision_node", Shape::Object, read_context_pairs, {}, 32},
      {"hamt_array_node", Shape::Object, read_context_branch, {}, 280},
      {"_queue.SimpleQueue", Shape::Object, {}, {{32, "<items>"}}, 56},
      {"_queue.SimpleQueue", Shape::List, read_ring_of_queue, {}, 72},
      {"_asyncio.Future", Shape::Object, {}, {{16, "_loop"}, {24, "<callback>"}, {40, "_callbacks"}}, 0, false},
      {"list_iterator", Shape::Object, {}, {{24, "<list>"}}, 32},
      {"tuple_iterator", Shape::Object, {}, {{24, "<tuple>"}}, 32},
      {"itertools.cycle", Shape::Object, {}, {{16, "<iterator>"}, {24, "<saved>"}}, 48},
      {"itertools.cycle", Shape::Object, {}, {{16, "<iterator>"}, {24, "<saved>"}}, 40},
  };
  // clang-format on
  for (const TypeRule& rule : containers) heap.types().add_rule(rule);
}

}  // namespace unpin::python
