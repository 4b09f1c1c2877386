#include "capture/reuse/same_heap.h"

#include "capture/python/readers.h"
#include "capture/reuse/description.h"

namespace unpin::reuse {
namespace {

/// Describes the changed part of the heap at the earlier moment, and then at the later one.
class Comparison {
 public:
  Comparison(Memory& memory, const python::Interpreter& python, const MemoryUses& uses,
             const Snapshot& snapshot, ChangedWords words)
      : memory_(memory),
        python_(python),
        uses_(uses),
        snapshot_(snapshot),
        words_(std::move(words)) {}

  std::optional<Description> describe_moment(std::span<const Registers> threads) {
    SnapshotBuilder builder;
    python::HeapView heap(memory_, python_, python::Interner(builder));
    // Without the tensor libraries' rules their types are unknown ones, of which each word must be
    // the same. A change in one of their C++ objects has ruled out a repeat already.
    python::add_builtin_rules(heap);
    std::optional<CachedNames> cached = CachedNames::among(words_.in_variables, heap, uses_);
    std::optional<ChangedBlocks> blocks =
        ChangedBlocks::of(words_, uses_, memory_, python_.layout->pool_size);
    if (!cached || !blocks) return std::nullopt;
    const Moment moment{heap, builder.draft(), std::move(*blocks), std::move(*cached)};
    if (!touched_) touched_.emplace(snapshot_, uses_, words_, moment);
    std::optional<Description> description = describe(moment, uses_, *touched_);
    if (!description) return std::nullopt;
    for (const Registers& thread : threads) {
      for (const Address value : thread.values)
        description->push_back(matters_to_search(heap, uses_, value) ? raw(value) : 0);
    }
    return description;
  }

 private:
  Memory& memory_;
  const python::Interpreter& python_;
  const MemoryUses& uses_;
  const Snapshot& snapshot_;
  ChangedWords words_;
  std::optional<TouchedObjects> touched_;
};

}  // namespace

bool is_same_heap(Memory& memory, const python::Interpreter& python, CopyChanges& changes,
                  const Surroundings& surroundings, const Baseline& baseline,
                  const Snapshot& snapshot) {
  if (!changes.are_all_since(baseline.copy) || !surroundings.are_like(baseline.surroundings))
    return false;
  std::optional<ChangedWords> words =
      ChangedWords::sort(changes.words(), baseline, snapshot, memory);
  if (!words) return false;
  Comparison comparison(memory, python, baseline.uses, snapshot, std::move(*words));
  changes.toggle();
  const std::optional<Description> before =
      comparison.describe_moment(baseline.surroundings.threads);
  changes.toggle();
  if (!before || before != comparison.describe_moment(surroundings.threads)) return false;
  changes.toggle();
  return true;
}

}  // namespace unpin::reuse
