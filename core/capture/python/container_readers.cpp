#include "capture/python/readers.h"

namespace unpin::python {
namespace {

using platform::kWord;

void link_each(Walker& walker, const Pointers& items, LabelId label) {
  for (uint64_t index = 0; index < items.size(); ++index) walker.link_soon(items[index], label);
}

void read_tuple(Walker& walker, const Object& tuple) {
  const Pointers items(walker.memory(), tuple.body + walker.layout().tuple_items,
                       tuple.bytes.word(abi::kSize));
  const std::vector<LabelId>& names = tuple.type.item_labels;
  for (uint64_t index = 0; index < items.size(); ++index) {
    walker.link_soon(items[index], index < names.size() ? names[index] : walker.labels().item);
  }
  walker.add_size(tuple.node, items.size() * kWord);
}

void read_list(Walker& walker, const Object& list) {
  constexpr uint64_t kItems = 24;
  const Pointers items(walker.memory(), list.bytes.pointer(kItems), list.bytes.word(abi::kSize));
  walker.claim(list.bytes.pointer(kItems));
  link_each(walker, items, walker.labels().item);
  walker.add_size(list.node, items.size() * kWord);
}

/// Its references are not counted, yet from 3.14 the collector lists it. An interpreter's own
/// pointer tells it from a program's table of the same kind.
bool is_table_of_interned_strings(Walker& walker, Address dict) {
  constexpr uint64_t kSearched = 4096;
  if (walker.layout().minor < 14 || !walker.values().is_like_interned_strings(dict)) return false;
  for (const Address state : walker.python().states(walker.memory())) {
    const Pointers last_fields(
        walker.memory(), state + walker.layout().interpreter.size - kSearched, kSearched / kWord);
    for (uint64_t index = 0; index < last_fields.size(); ++index) {
      if (last_fields[index] == dict) return true;
    }
  }
  return false;
}

void read_dict(Walker& walker, const Object& dict) {
  const Address keys = dict.bytes.pointer(kDictKeys);
  if (const Address values = dict.bytes.pointer(kDictValues); values != Address::Null) {
    walker.link_split_values(keys, values, LabelKind::Value);
    // The collector reaches values that are still inside their instance by way of that.
    constexpr uint64_t kIsEmbedded = 2;
    if (walker.layout().instance_values == InstanceValues::Inline &&
        walker.memory().get<uint8_t>(values + kIsEmbedded) != 0)
      walker.draft().flags[dict.node].set(NodeFlag::Tracked);
    return;
  }
  walker.claim(keys);
  const DictEntries entries(walker.memory(), walker.layout(), keys);
  if (entries.key(0) == entries.value(0) && is_table_of_interned_strings(walker, dict.address))
    return;
  for (uint64_t index = 0; index < entries.size(); ++index) {
    if (entries.value(index) == Address::Null) continue;
    walker.link_soon(entries.key(index), walker.labels().key);
    walker.link_soon(entries.value(index), walker.labels().value);
  }
  walker.add_size(dict.node, entries.bytes());
}

// The list that gives the order owns a second reference to each key.
void read_ordered_dict(Walker& walker, const Object& dict) {
  constexpr uint64_t kFirst = 48, kNodeKey = 0, kNodeNext = 16;
  read_dict(walker, dict);
  Memory& memory = walker.memory();
  Address node = dict.bytes.pointer(kFirst);
  for (uint64_t left = walker.values().entries(dict.address).size();
       left > 0 && node != Address::Null; --left, node = memory.pointer(node + kNodeNext)) {
    walker.claim(node);
    walker.link(memory.pointer(node + kNodeKey), walker.labels().key);
  }
}

void read_set(Walker& walker, const Object& set) {
  constexpr uint64_t kMask = 32, kTable = 40;
  constexpr Address kDeletedHash{~uint64_t{0}};
  const Pointers table(walker.memory(), set.bytes.pointer(kTable), 2 * (set.bytes.word(kMask) + 1));
  for (uint64_t index = 0; index < table.size(); index += 2) {
    if (table[index + 1] != kDeletedHash) walker.link_soon(table[index], walker.labels().element);
  }
  walker.claim(set.bytes.pointer(kTable));
  walker.add_size(set.node, table.size() * kWord);
}

void read_deque(Walker& walker, const Object& deque) {
  constexpr uint64_t kLeftBlock = 24, kLeftIndex = 40, kMaxLength = 64, kBlockLength = 64;
  walker.draft().flags[deque.node].set(NodeFlag::Bounded,
                                       deque.bytes.get<int64_t>(kMaxLength) >= 0);
  Address block = deque.bytes.pointer(kLeftBlock);
  Address previous{};
  uint64_t first = deque.bytes.word(kLeftIndex);
  for (uint64_t left = deque.bytes.word(abi::kSize); left > 0 && first < kBlockLength; first = 0) {
    const Pointers words(walker.memory(), block, kBlockLength + 2);
    // Each block points back at the one before, so damaged links cannot make a loop.
    if (words.size() == 0 || (previous != Address::Null && words[0] != previous)) return;
    for (uint64_t index = first; index < kBlockLength && left > 0; ++index, --left) {
      walker.link_soon(words[index + 1], walker.labels().item);
    }
    walker.claim(block);
    walker.add_size(deque.node, words.size() * kWord);
    previous = std::exchange(block, words[kBlockLength + 1]);
    if (block == deque.bytes.pointer(kLeftBlock)) return;
  }
}

// A bounded cache keeps each entry in a link that both its dict and its list own.
void read_lru_cache(Walker& walker, const Object& cache) {
  constexpr uint64_t kNext = 24, kTable = 72, kMaxSize = 96;
  const auto link_part = [&](Address part) {
    const EdgeId edge = walker.link(part, walker.labels().through);
    if (edge == EdgeId::None) return;
    walker.builder().fold(cache.node, edge);
    walker.draft().flags[walker.draft().target[edge]].set(
        NodeFlag::Tracked);  // by way of the cache
  };
  const Address table = cache.bytes.pointer(kTable);
  link_part(table);
  walker.draft().flags[cache.node].set(NodeFlag::Bounded, cache.bytes.get<int64_t>(kMaxSize) >= 0);
  Address link = cache.bytes.pointer(kNext);
  for (uint64_t left = walker.values().entries(table).size(); left > 0 && link != cache.address;
       --left, link = walker.values().field(link, kNext)) {
    link_part(link);
  }
}

void read_ring_of_queue(Walker& walker, const Object& queue) {
  constexpr uint64_t kFirst = 32, kItems = 40, kCapacity = 48, kCount = 56;
  const Pointers ring(walker.memory(), queue.bytes.pointer(kItems), queue.bytes.word(kCapacity));
  for (uint64_t index = 0; index < std::min(queue.bytes.word(kCount), ring.size()); ++index)
    walker.link(ring[(queue.bytes.word(kFirst) + index) % ring.size()], walker.labels().item);
  walker.claim(queue.bytes.pointer(kItems));
  walker.add_size(queue.node, ring.size() * kWord);
}

constexpr uint64_t kContextVariableName = 16;

// A node of the trie behind contextvars.Context: pairs of variable and value, or null and a node.
void read_context_pairs(Walker& walker, const Object& node) {
  constexpr uint64_t kPairs = 32;
  const Pointers pairs(walker.memory(), node.body + kPairs, node.bytes.word(abi::kSize));
  for (uint64_t index = 0; index < pairs.size(); index += 2) {
    LabelId label = walker.labels().through;
    if (walker.link(pairs[index], "<variable>") != EdgeId::None) {
      const Address name = walker.values().field(pairs[index], kContextVariableName);
      label = walker.builder().label(LabelKind::ContextValue, walker.values().string(name));
    }
    walker.link(pairs[index + 1], label);
  }
}

void read_context_branch(Walker& walker, const Object& node) {
  constexpr uint64_t kChildren = 32;
  link_each(walker, Pointers(walker.memory(), node.body + abi::kObjectHeader, kChildren),
            walker.labels().through);
}

}  // namespace

void learn_containers(Walker& walker) {
  using enum LabelKind;
  const bool has_modules = walker.layout().minor >= 10;  // in the names of these types
  // clang-format off
  const std::vector<KnownType> containers = {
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
      {has_modules ? "_contextvars.Context" : "Context", Shape::Object, {}, {{24, "", Through}}, 48},
      {has_modules ? "_contextvars.ContextVar" : "ContextVar", Shape::Object, {},
       {{kContextVariableName, "name"}, {24, "default"}}, walker.layout().is_free_threaded ? 40U : 64U},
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
  for (const KnownType& known : containers) walker.types().learn(known);
}

}  // namespace unpin::python
