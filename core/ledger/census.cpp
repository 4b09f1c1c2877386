#include "ledger/census.h"

#include <absl/container/flat_hash_map.h>

#include "ledger/python_blocks.h"

namespace unpin::ledger {
namespace {

namespace abi = python::abi;
using platform::kWord;

class Census {
 public:
  Census(Workbench& bench, const HeapMap& heap, std::span<const SoughtClass> sought,
         bool lists_are_broken)
      : walker_(bench.walker),
        memory_(walker_.memory()),
        rtti_(bench.rtti),
        heap_(heap),
        sought_(sought),
        lists_are_broken_(lists_are_broken) {}

  void run(Progress& progress) {
    for (const Pool& pool : heap_.pools()) {
      progress.at("listing untracked objects");
      for (uint64_t index = 0; index < pool.blocks; ++index) {
        if (!pool.is_known_free(index) && !is_accounted_for(walker_, pool[index]))
          look_for_python_object(pool[index]);
      }
    }
    constexpr uint64_t kLargestPooled = 512;
    for (const Block& block : heap_.chunks()) {
      if (is_accounted_for(walker_, block)) continue;
      if (block.size > kLargestPooled || heap_.pools().empty()) look_for_python_object(block);
      // make_shared puts the object after its control block.
      if (const Kind kind = kind_at(block.start); kind.is_control_block) {
        for (const uint64_t offset : {2 * kWord, 3 * kWord}) add(block.start + offset, true);
      } else {
        add(block.start, true);
      }
    }
    if (std::ranges::none_of(sought_, &SoughtClass::rejects_the_dead)) return;
    for (const AddressRange& range : heap_.other()) {
      progress.at("listing untracked objects");
      for (Address object = range.start; object < range.end; object = object + 2 * kWord)
        add(object, false);
    }
  }

 private:
  struct Kind {
    const SoughtClass* sought = nullptr;
    bool is_control_block = false;
  };

  void look_for_python_object(Block block) {
    constexpr uint64_t kMostOwners = uint64_t{1} << 24U;
    const Address object = python_object_in(walker_, block);
    if (object == Address::Null) return;
    const uint64_t owners = walker_.counts().owners(object);
    // A tracked one is on no list only while it is made or destroyed.
    const bool is_tracked =
        walker_.types().known_at(walker_.values().type_of(object))->has(abi::kGcFlag) &&
        walker_.counts().is_tracked(object);
    if (owners == 0 || owners > kMostOwners || (is_tracked && !lists_are_broken_)) return;
    if (walker_.values().is_like_interned_strings(object)) {
      walker_.claim(object);
      walker_.claim(walker_.values().field(object, python::kDictKeys));
    } else if (const NodeId node = walker_.node_at(object); node != NodeId::None) {
      walker_.draft().flags[node].set(NodeFlag::Tracked, is_tracked);
    }
  }

  Kind kind_at(Address object) {
    const Address vtable = memory_.pointer(object);
    if (raw(vtable) < platform::kPageSize || heap_.library_at(vtable) == nullptr) return {};
    const auto [entry, is_new] = kinds_.try_emplace(vtable);
    const native::ClassInfo* type = is_new ? rtti_.class_of(object) : nullptr;
    if (type != nullptr) {
      entry->second.is_control_block = type->is_control_block();
      for (const SoughtClass& sought : sought_) {
        if (type->is_a(sought.base)) entry->second.sought = &sought;
      }
    }
    return entry->second;
  }

  void add(Address object, bool is_allocated) {
    const SoughtClass* sought = kind_at(object).sought;
    if (sought != nullptr && (is_allocated || sought->rejects_the_dead) &&
        !walker_.is_accounted_for(object))
      sought->add_node(object);
  }

  python::Walker& walker_;
  Memory& memory_;
  native::Rtti& rtti_;
  const HeapMap& heap_;
  std::span<const SoughtClass> sought_;
  bool lists_are_broken_;
  absl::flat_hash_map<Address, Kind> kinds_;
};

}  // namespace

void add_unreached_objects(Workbench& bench, const HeapMap& heap,
                           std::span<const SoughtClass> sought, bool lists_are_broken,
                           Progress& progress) {
  Census(bench, heap, sought, lists_are_broken).run(progress);
}

}  // namespace unpin::ledger
