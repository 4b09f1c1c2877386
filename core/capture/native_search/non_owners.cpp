#include "capture/native_search/non_owners.h"

#include <algorithm>

#include "capture/native_search/python_blocks.h"
#include "capture/target/ranges.h"

namespace unpin::native_search {

using platform::kWord;

NonOwners::NonOwners(python::Walker& walker, const malloc::HeapMap& heap)
    : walker_(walker),
      memory_(walker.memory()),
      heap_(heap),
      interpreters_(interpreter_states(walker.heap())) {
  const Snapshot& draft = walker.draft();
  for (const ClassId type : draft.classes.ids()) {
    is_pybind11_.push_back(std::ranges::any_of(draft.ancestors_of(type), [&](ClassId ancestor) {
      return draft.strings[draft.classes[ancestor].name] == "pybind11_object";
    }));
  }
}

bool NonOwners::only_refers(NodeId instance) {
  constexpr uint64_t kFlags = 48;
  constexpr uint8_t kOwnsOrHasHolder = 0b101;
  return is_pybind11(instance) &&
         (walker_.values().get<uint8_t>(walker_.draft().address[instance], kFlags) &
          kOwnsOrHasHolder) == 0;
}

// Both libraries map each C++ object to its instance. pybind11's instance points at the object,
// and nanobind's has it inside, at an offset that it states in the same place.
bool NonOwners::is_in_instance_table(NodeId target, Address pointer) {
  constexpr uint64_t kValue = 16;
  const Address instance = walker_.draft().address[target];
  const Address key = memory_.pointer(pointer - kWord);
  if (is_pybind11(target)) return key == walker_.values().field(instance, kValue);
  const auto offset = walker_.values().get<uint32_t>(instance, kValue);
  return walker_.draft().shape(target) == Shape::Object && offset > kValue &&
         key == instance + offset;
}

// Each interpreter has its own, except in 3.9.
bool NonOwners::may_be_in_free_list(Address pointer) const {
  const python::Layout& layout = walker_.layout();
  if (layout.has_linked_free_lists) return false;
  if (layout.minor == 9)
    return heap_.library_at(pointer) == heap_.library_at(walker_.python().runtime);
  return covers(interpreters_, pointer);
}

// Before 3.14, CPython keeps spare lists and dicts in arrays of 80, and leaves a pointer behind
// when it takes one out. Nothing else in its state is a run of heap pointers that zeros fill up to
// that length.
bool NonOwners::is_in_free_list(NodeId target, Address pointer) {
  constexpr uint64_t kArraySize = 80 * kWord, kShortestRun = 3 * kWord;
  const Shape shape = walker_.draft().shape(target);
  if ((shape != Shape::List && shape != Shape::Dict) || !may_be_in_free_list(pointer)) return false;
  const auto is_filled = [&](Address slot) {
    return memory_.word(slot) >= platform::kLowestAddress &&
           heap_.library_at(memory_.pointer(slot)) == nullptr;
  };
  Address first = pointer;
  while (pointer < first + kArraySize && is_filled(first - kWord)) first = first - kWord;
  Address slot = pointer;
  while (slot < first + kArraySize && is_filled(slot)) slot = slot + kWord;
  if (slot < first + kShortestRun) return false;
  while (slot < first + kArraySize && memory_.word(slot) == 0) slot = slot + kWord;
  return slot >= first + kArraySize;
}

}  // namespace unpin::native_search
