#pragma once

#include "capture/reuse/baseline.h"

// Judges the changed words that nothing decodes: in libraries' data, on stacks and in registers.
namespace unpin::reuse {

/// Whether such a word, with this value, can sway the native search.
bool matters_to_search(python::HeapView& heap, const MemoryUses& uses, Address value);

/// How many changed slots of the interpreter's cache of attribute names have each string. That
/// cache takes every name that C code makes for a look-up, and drops another. Its size is fixed,
/// and the census leaves it out too.
class CachedNames {
 public:
  /// Nothing if any other of the `words` matters to the search.
  static std::optional<CachedNames> among(std::span<const Address> words, python::HeapView& heap,
                                          const MemoryUses& uses);

  uint32_t references_to(Address object) const {
    const auto found = references_.find(object);
    return found == references_.end() ? 0 : found->second;
  }
  bool are_all_that_holds(Address object) const { return held_alone_.contains(object); }

 private:
  absl::flat_hash_map<Address, uint32_t> references_;
  absl::flat_hash_set<Address> held_alone_;
};

}  // namespace unpin::reuse
