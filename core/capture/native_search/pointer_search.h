#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>
#include <string>
#include <vector>

#include "capture/malloc/heap_map.h"
#include "capture/native_search/non_owners.h"
#include "capture/python/walker.h"

namespace unpin::native_search {

/// The kind of memory that a search starts from. An earlier kind is the better explanation of a
/// count. A Borrower is an object whose undecoded words are likely to be weak pointers.
enum class Source : uint8_t { Object, Library, OtherMemory, Stack, Borrower };

/// One starting point of the search.
struct Seed {
  Source source;
  NodeId owner = NodeId::None;  // of an Object or a Borrower
  uint64_t name = 0;            // the index of a Library; the thread of a Stack
};

/// A run of words that the search has read: a block of an allocator, or the words of a seed. Each
/// block is visited once, from the nearest seed, so the visits form a tree under each seed.
struct Visit {
  Address start;
  Address pointer;  // where the pointer to it is; null for the words of a seed
  uint32_t parent;  // the visit that has that pointer; kNone for the words of a seed
  uint32_t seed;
  bool is_vector = false;       // the elements of a std::vector, which are seldom stale
  uint32_t last_other = kNone;  // into PointerSearch::others
};

/// A pointer to the start of a block that had been visited already. Those to one block form a list.
struct OtherPointer {
  uint32_t from;
  uint32_t previous;
  Address pointer;
};

/// A pointer to a wanted node, and the visit that found it.
struct Hit {
  uint32_t visit;
  NodeId target;
  Address pointer;
  uint32_t distance;     // the round of the search that found it
  bool is_exact = true;  // otherwise it has a tag in its low bits, or points into the node's fields
};

/// Looks for pointers to the wanted nodes in all native memory that can still be reached. One in a
/// free or unreachable block, or below a stack pointer, does not count. It changes
/// nothing, and reads no label, flag, detail or string of the snapshot.
struct PointerSearch {
  void run(python::Walker& walker, const malloc::HeapMap& heap, NonOwners& non_owners,
           std::span<const Registers> threads, const absl::flat_hash_map<Address, NodeId>& wanted,
           Progress& progress);

  /// Every visit, after its parent. One that has been moved may have a lower index than that.
  std::vector<uint32_t> visits_from_the_top() const;
  /// For each visit, whether it is a block with a hit in it or below it.
  std::vector<bool> visits_that_lead_to_hits() const;

  std::vector<Seed> seeds;
  std::vector<Visit> visits;
  std::vector<OtherPointer> others;
  std::vector<Hit> hits;                 // the nearest first
  std::vector<uint32_t> visit_of_chunk;  // past the end of `visits` for one that has none
  /// Where an object has the address of a page outside all blocks, and then a length.
  std::vector<std::pair<AddressRange, NodeId>> spans;
};

}  // namespace unpin::native_search
