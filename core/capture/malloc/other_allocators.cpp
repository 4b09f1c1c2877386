#include "capture/malloc/other_allocators.h"

#include <fmt/format.h>

#include <array>

#include "base/parallel.h"
#include "capture/malloc/jemalloc.h"
#include "capture/malloc/mimalloc2.h"
#include "capture/malloc/mimalloc3.h"
#include "capture/malloc/tcmalloc.h"
#include "capture/target/ranges.h"

namespace unpin::malloc {
namespace {

struct AllocatorReader {
  Allocator allocator;
  std::string_view name;
  std::string_view own_export;
  std::optional<Inventory> (*read)(const Suspect&);
};

constexpr std::array kAllocatorReaders{
    AllocatorReader{Allocator::Jemalloc, "jemalloc", "mallctl", jemalloc::read},
    AllocatorReader{Allocator::Tcmalloc, "tcmalloc", "tc_malloc", tcmalloc::read},
    AllocatorReader{Allocator::Mimalloc, "mimalloc", "mi_malloc", mimalloc2::read},
    AllocatorReader{Allocator::Mimalloc, "mimalloc", "mi_malloc", mimalloc3::read},
};

/// For each of those readers.
using Clues = std::array<std::vector<StaticWord>, kAllocatorReaders.size()>;

/// Passes over each library's data once, which is all that one with no allocator costs.
class ClueFinder {
 public:
  explicit ClueFinder(std::span<const AddressRange> anonymous) : anonymous_(anonymous) {
    if (!anonymous.empty()) hull_ = {anonymous.front().start, anonymous.back().end};
  }

  /// Some libraries have 100 MB of tables, so most words must fail the first tests.
  Clues in(Memory& memory, AddressRange data) {
    Clues clues;
    memory.view(data.start, data.size()).for_each_nonzero_word([&](uint64_t at, uint64_t word) {
      const bool is_telling = tcmalloc::is_clue(word) || mimalloc2::is_clue(word);
      const bool may_point = word % kClueAlignment == 0 && hull_.contains(Address{word});
      if ((is_telling || may_point) && Address{word} != rejected_)
        add({data.start + at, Address{word}}, clues);
    });
    return clues;
  }

 private:
  static constexpr uint64_t kClueAlignment = 64;  // of the clues that are pointers

  void add(StaticWord clue, Clues& clues) {
    const uint64_t word = raw(clue.value);
    if (tcmalloc::is_clue(word)) clues[1].push_back(clue);
    if (mimalloc2::is_clue(word)) clues[2].push_back(clue);
    if (jemalloc::is_clue(word) && is_pointer(clue.value)) clues[0].push_back(clue);
    if (mimalloc3::is_clue(word) && is_pointer(clue.value)) clues[3].push_back(clue);
  }

  bool is_pointer(Address value) {
    if (hull_.contains(value) && !parts_within({value, value + 1}, anonymous_).empty()) return true;
    rejected_ = value;
    return false;
  }

  std::span<const AddressRange> anonymous_;
  AddressRange hull_{};
  Address rejected_{};
};

/// For each library.
std::vector<Clues> find_clues(Memory& memory, std::span<const LoadedLibrary> libraries,
                              std::span<const AddressRange> anonymous) {
  constexpr uint64_t kShare = uint64_t{4} << 20U;
  std::vector<std::pair<size_t, AddressRange>> shares;
  for (size_t library = 0; library < libraries.size(); ++library) {
    for (const AddressRange& data : libraries[library].data) {
      for (Address start = data.start; start < data.end; start = start + kShare)
        shares.push_back({library, {start, std::min(start + kShare, data.end)}});
    }
  }
  std::vector<Clues> found(shares.size()), all(libraries.size());
  const size_t turns = memory.is_copied() ? shares.size() : 1;
  in_parallel(turns, [&](size_t first) {
    for (size_t share = first; share < shares.size(); share += turns)
      found[share] = ClueFinder(anonymous).in(memory, shares[share].second);
  });
  for (size_t share = 0; share < shares.size(); ++share) {
    for (size_t reader = 0; reader < kAllocatorReaders.size(); ++reader)
      std::ranges::copy(found[share][reader], std::back_inserter(all[shares[share].first][reader]));
  }
  return all;
}

std::string allocator_in(std::string_view allocator, const LoadedLibrary& library) {
  return fmt::format("{} in {}", allocator, library.path.substr(library.path.rfind('/') + 1));
}

std::vector<AddressRange> difference(std::span<const AddressRange> ranges,
                                     std::span<const AddressRange> holes) {
  std::vector<AddressRange> parts;
  for (const AddressRange& range : ranges)
    std::ranges::copy(parts_between(range, holes), std::back_inserter(parts));
  return parts;
}

/// Appends the blocks in use that lie within `heaps`, in address order.
void add_blocks(Inventory& inventory, std::span<const AddressRange> heaps,
                std::vector<Block>& blocks) {
  inventory.sort_slabs();
  auto heap = heaps.begin();
  Address next{};
  for (const Slab& slab : inventory.slabs) {
    if (slab.range.start < next || slab.range.end < slab.range.start ||
        (raw(slab.range.start) | slab.block_size) % platform::kWord != 0)
      continue;
    next = slab.range.end;
    Address start = slab.range.start;
    for (const bool is_free : slab.is_free) {
      const Address end = start + slab.block_size;
      while (heap != heaps.end() && heap->end <= start) ++heap;
      if (!is_free && heap != heaps.end() && heap->start <= start && end <= heap->end)
        blocks.push_back({start, slab.block_size});
      start = end;
    }
  }
}

/// Takes the allocator's memory out of `unclaimed`, so that no damage can give a byte two owners.
void add_inventory(Inventory& inventory, Heap model, std::vector<AddressRange>& unclaimed,
                   OtherAllocators& all) {
  const auto claim = [&](std::vector<AddressRange>& ranges, Heap::Role role) {
    std::vector<AddressRange> claimed;
    for (const AddressRange& range : united(std::move(ranges)))
      std::ranges::copy(parts_within(range, unclaimed), std::back_inserter(claimed));
    for (const AddressRange& range : claimed)
      all.heaps.push_back({range, model.allocator, role, model.library});
    unclaimed = difference(unclaimed, claimed);
    return claimed;
  };
  claim(inventory.bookkeeping, Heap::Role::Bookkeeping);
  const auto known = static_cast<ptrdiff_t>(all.blocks.size());
  add_blocks(inventory, claim(inventory.managed, Heap::Role::Blocks), all.blocks);
  std::ranges::inplace_merge(all.blocks, all.blocks.begin() + known, {}, &Block::start);
}

}  // namespace

OtherAllocators read_other_allocators(Memory& memory, std::vector<LoadedLibrary>& libraries,
                                      std::span<const AddressRange> anonymous,
                                      std::span<const AddressRange> payloads, Progress& progress) {
  OtherAllocators all;
  std::vector<AddressRange> unclaimed(anonymous.begin(), anonymous.end());
  const std::vector<Clues> all_clues = find_clues(memory, libraries, anonymous);
  for (LoadedLibrary& library : libraries) {
    progress.at("mapping native memory");
    const Clues& clues = all_clues[&library - libraries.data()];
    for (size_t index = 0; index < clues.size(); ++index) {
      const AllocatorReader& reader = kAllocatorReaders[index];
      std::optional<Inventory> inventory =
          reader.read({memory, library, clues[index], anonymous, payloads});
      if (!inventory) continue;
      if (!inventory->is_understood()) {
        all.unread.push_back(allocator_in(reader.name, library));
        continue;
      }
      add_inventory(*inventory,
                    {.range{}, .allocator = reader.allocator, .library = library.range.start},
                    unclaimed, all);
      library.data = difference(library.data, united(std::move(inventory->variables)));
      all.has_malloc = all.has_malloc || exports(memory, library, "malloc");
    }
  }
  std::ranges::sort(all.heaps, {}, [](const Heap& heap) { return heap.range.start; });
  return all;
}

std::vector<LargeRun> find_large_runs(Memory& memory) {
  const std::vector<AddressRange> anonymous = anonymous_spans(memory);
  std::vector<LargeRun> runs;
  for (const LoadedLibrary& library : find_libraries(memory)) {
    const Clues clues = find_clues(memory, {&library, 1}, anonymous).front();
    for (size_t index = 0; index < clues.size(); ++index) {
      if (const auto inventory =
              kAllocatorReaders[index].read({memory, library, clues[index], anonymous, {}, false}))
        std::ranges::copy(inventory->large_runs, std::back_inserter(runs));
    }
  }
  std::ranges::sort(runs, {}, [](const LargeRun& run) { return run.range.start; });
  return runs;
}

std::vector<std::string> unknown_mallocs(Memory& memory, std::span<const LoadedLibrary> libraries) {
  std::vector<std::string> names;
  for (const LoadedLibrary& library : libraries) {
    if (!exports(memory, library, "malloc") || exports(memory, library, "gnu_get_libc_version") ||
        exports(memory, library, "_rtld_global"))
      continue;
    const auto* const known = std::ranges::find_if(
        kAllocatorReaders,
        [&](const AllocatorReader& each) { return exports(memory, library, each.own_export); });
    names.push_back(
        allocator_in(known == kAllocatorReaders.end() ? "malloc" : known->name, library));
  }
  if (names.empty()) names.emplace_back("malloc");
  return names;
}

}  // namespace unpin::malloc
