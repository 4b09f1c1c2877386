#pragma once

#include <span>
#include <vector>

#include "capture/target/libraries.h"

// What the readers of jemalloc, tcmalloc and mimalloc share. Their blocks have no headers, so each
// starts from the allocator's variables, which it knows by their shape and not by a symbol.
namespace unpin::malloc {

/// A word of a library's data.
struct StaticWord {
  Address place;
  Address value;
};

/// Where a reader looks for its allocator.
struct Suspect {
  Memory& memory;
  const LoadedLibrary& library;
  std::span<const StaticWord> clues;        // the words that passed the reader's `is_clue`
  std::span<const AddressRange> anonymous;  // all writable anonymous memory, ascending
  std::span<const AddressRange> payloads;   // not to be read; ascending by their starts
  bool wants_slabs = true;  // without them, none of the program's own memory is read
};

/// A run of blocks of one size: jemalloc's slab, tcmalloc's span or mimalloc's page. A large block
/// is a run of one.
struct Slab {
  Slab(Address first, uint64_t block_size, uint64_t blocks)
      : range{first, first + block_size * blocks}, block_size(block_size), is_free(blocks) {}

  /// False if no block starts at `block`, or if it was free already.
  bool mark_free(Address block);
  /// Follows a list that is linked through each block's first word. Returns how many it marked.
  uint64_t mark_free_list(Memory& memory, Address head);

  AddressRange range;
  uint64_t block_size;
  std::vector<bool> is_free;
};

/// One large block, in use or free, and where the allocator keeps its size.
struct LargeRun {
  static constexpr uint64_t kSmallest = uint64_t{64} << 10U;

  AddressRange range;
  Address size_word;
};

/// One copy of an allocator, as its reader found it. The ranges are in any order, and may overlap.
struct Inventory {
  /// Records whether a slab's own count of its blocks agrees with the blocks that were found.
  void check(bool agrees) { ++(agrees ? agreeing : disagreeing); }
  /// A stopped thread may be changing a slab, but under a wrong layout most of them disagree.
  bool is_understood() const {
    return !managed.empty() && disagreeing <= agreeing / 8 + (agreeing == 0 ? 0 : 1);
  }

  void add_if_large(AddressRange range, Address size_word) {
    if (range.size() >= LargeRun::kSmallest) large_runs.push_back({range, size_word});
  }

  /// Must come between the last new slab and the next two functions.
  void sort_slabs();
  /// As Slab's, for a cache, whose blocks may be of any slab.
  bool mark_free(Address block);
  void mark_free_list(Memory& memory, Address head, uint64_t length);

  std::vector<AddressRange> managed;
  std::vector<AddressRange> bookkeeping;  // inside `managed` or not
  std::vector<AddressRange> variables;    // those of the allocator that point at blocks
  std::vector<Slab> slabs;
  std::vector<LargeRun> large_runs;
  uint64_t agreeing = 0;
  uint64_t disagreeing = 0;
};

/// Anonymous writable memory. One heap can be several mappings, as after madvise.
std::vector<AddressRange> anonymous_spans(const Memory& memory);

bool is_anonymous(const Suspect& suspect, Address address);
bool is_payload(const Suspect& suspect, Address address);
bool exports(Memory& memory, const LoadedLibrary& library, std::string_view symbol);

/// The aligned words of a library's data that point at anonymous memory, other than payload, or
/// into the library.
std::vector<StaticWord> static_pointers(const Suspect& suspect);

/// Calls `visit(index, word)` for each word of `table` that is not zero. The untouched pages of a
/// sparse table are not read.
template <typename Visit>
void for_each_entry(Memory& memory, AddressRange table, Visit visit) {
  const Architecture& architecture = memory.architecture();
  for (const AddressRange& pages : memory.touched_pages(
           {architecture.page_of(table.start), architecture.round_up_to_page(table.end)})) {
    const Address end = std::min(pages.end, table.end);
    for (Address at = std::max(pages.start, table.start); at < end; at = at + platform::kWord) {
      if (const uint64_t word = memory.word(at); word != 0)
        visit((raw(at) - raw(table.start)) / platform::kWord, word);
    }
  }
}

}  // namespace unpin::malloc
