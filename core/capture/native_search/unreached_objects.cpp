#include "capture/native_search/unreached_objects.h"

#include <absl/container/flat_hash_map.h>

#include "base/parallel.h"
#include "capture/native_search/python_blocks.h"

namespace unpin::native_search {
namespace {

namespace abi = python::abi;
using platform::kWord;

class UnreachedObjectFinder {
 public:
  UnreachedObjectFinder(python::Walker& walker, cpp::Rtti& rtti, const malloc::HeapMap& heap,
                        std::span<const SoughtClass> sought, bool lists_are_broken)
      : walker_(walker),
        memory_(walker_.memory()),
        rtti_(rtti),
        heap_(heap),
        sought_(sought),
        lists_are_broken_(lists_are_broken) {}

  void run(Progress& progress) {
    filter_and_visit(
        heap_.pools(), progress,
        [&](const malloc::Pool& pool, std::vector<malloc::Block>& kept) {
          for (uint64_t index = 0; index < pool.blocks; ++index) {
            if (!pool.is_known_free(index) && !is_accounted_for(walker_, pool[index]))
              kept.push_back(pool[index]);
          }
        },
        [&](malloc::Block block) { look_for_python_object(block); });
    filter_and_visit(
        heap_.chunks(), progress,
        [&](malloc::Block block, std::vector<malloc::Block>& kept) {
          if (!is_accounted_for(walker_, block) && (may_hold_python_object(heap_, block) ||
                                                    could_be_vtable(memory_.pointer(block.start))))
            kept.push_back(block);
        },
        [&](malloc::Block block) { look_into_chunk(block); });
    if (std::ranges::none_of(sought_, &SoughtClass::detects_destroyed)) return;
    for (const AddressRange& range : heap_.other()) {
      progress.at("listing untracked objects");
      for (Address object = range.start; object < range.end; object = object + 2 * kWord)
        add(object, kind_at(object), false);
    }
  }

 private:
  struct Kind {
    const SoughtClass* sought = nullptr;
    bool is_control_block = false;
  };

  /// Few blocks are left once the known ones are dropped, and `filter` does that on all cores.
  template <typename Item, typename Filter, typename Action>
  void filter_and_visit(const std::vector<Item>& items, Progress& progress, Filter filter,
                        Action visit) {
    const size_t count = memory_.is_copied() ? 32 : 1;
    std::vector<std::vector<malloc::Block>> parts(count);
    in_parallel(count, [&](size_t part) {
      for (size_t index = items.size() * part / count; index < items.size() * (part + 1) / count;
           ++index)
        filter(items[index], parts[part]);
    });
    for (const std::vector<malloc::Block>& part : parts) {
      progress.at("listing untracked objects");
      std::ranges::for_each(part, visit);
    }
  }

  void look_into_chunk(malloc::Block block) {
    if (may_hold_python_object(heap_, block)) look_for_python_object(block);
    // make_shared puts the object after its control block.
    if (const Kind kind = kind_at(block.start); kind.is_control_block) {
      for (const uint64_t offset : {2 * kWord, 3 * kWord})
        add(block.start + offset, kind_at(block.start + offset), true);
    } else {
      add(block.start, kind, true);
    }
  }

  bool could_be_vtable(Address address) const {
    return raw(address) >= platform::kLowestAddress && raw(address) % kWord == 0 &&
           !heap_.is_allocators(address) && heap_.library_at(address) != nullptr;
  }

  void look_for_python_object(malloc::Block block) {
    constexpr uint64_t kMostOwners = uint64_t{1} << 24U, kMostOwnersOfValue = uint64_t{1} << 16U;
    const Address object = python_object_in(walker_.heap(), block);
    if (object == Address::Null) return;
    const uint64_t owners = walker_.counts().owners(object);
    const python::Type& type = *walker_.types().known_at(walker_.values().type_of(object));
    const bool is_tracked = type.has(abi::kGcFlag) && walker_.counts().is_tracked(object);
    // Other data looks like an object if a stale pointer to a type happens to follow a number.
    // A tracked object is on no list only while it is made or destroyed, and the instances of a
    // class with attributes are always tracked.
    const bool has_attributes = type.has(abi::kManagedDictFlag) || type.dict_offset != 0 ||
                                walker_.draft().classes[type.id].flags.has(ClassFlag::HasSlots);
    const bool should_be_tracked =
        type.has(abi::kGcFlag) && type.has(abi::kHeapTypeFlag) && has_attributes;
    if (owners == 0 || owners > (type.is_leaf ? kMostOwnersOfValue : kMostOwners) ||
        (is_tracked ? !lists_are_broken_ : should_be_tracked))
      return;
    // Only glibc overwrites the type of a freed object. Under the others it is still there when a
    // library such as SQLite has put the size of its new block in place of the count.
    const bool is_size_prefix = object == block.start && !heap_.pooled_at(object) &&
                                owners % kWord == 0 && owners >= 4 * kWord &&
                                owners > block.size / 2 && owners <= block.size;
    if (is_size_prefix) return;
    if (walker_.values().is_like_interned_strings(object)) {
      walker_.claim(object);
      walker_.claim(walker_.values().field(object, python::kDictKeys));
    } else if (const NodeId node = walker_.node_at(object); node != NodeId::None) {
      walker_.draft().flags[node].set(NodeFlag::Tracked, is_tracked);
    }
  }

  Kind kind_at(Address object) {
    const Address vtable = memory_.pointer(object);
    if (!could_be_vtable(vtable)) return {};
    const auto [entry, is_new] = kinds_.try_emplace(vtable);
    // The loader fills in a vtable, except in a program that is linked for a fixed, low address.
    const bool is_possible =
        is_new && (raw(vtable) <= UINT32_MAX || !memory_.is_as_in_file(vtable));
    const cpp::ClassInfo* type = is_possible ? rtti_.class_of(object) : nullptr;
    if (type != nullptr) {
      entry->second.is_control_block = type->is_control_block();
      for (const SoughtClass& sought : sought_) {
        if (type->is_a(sought.base)) entry->second.sought = &sought;
      }
    }
    return entry->second;
  }

  void add(Address object, Kind kind, bool is_allocated) {
    const SoughtClass* sought = kind.sought;
    if (sought != nullptr && (is_allocated || sought->detects_destroyed) &&
        !walker_.is_accounted_for(object)) {
      readout_.clear();
      sought->report(object, readout_);
      walker_.add_objects(readout_);
    }
  }

  python::Walker& walker_;
  Memory& memory_;
  cpp::Rtti& rtti_;
  const malloc::HeapMap& heap_;
  std::span<const SoughtClass> sought_;
  bool lists_are_broken_;
  python::Readout readout_;
  absl::flat_hash_map<Address, Kind> kinds_;
};

}  // namespace

void add_unreached_objects(python::Walker& walker, cpp::Rtti& rtti, const malloc::HeapMap& heap,
                           std::span<const SoughtClass> sought, bool lists_are_broken,
                           Progress& progress) {
  UnreachedObjectFinder(walker, rtti, heap, sought, lists_are_broken).run(progress);
}

}  // namespace unpin::native_search
