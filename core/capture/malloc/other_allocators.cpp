#include "capture/malloc/other_allocators.h"

#include <fmt/format.h>

#include <array>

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

using Clues = std::array<std::vector<StaticWord>, kAllocatorReaders.size()>;

/// This one pass is all that a library with no allocator costs. Some have 100 MB of tables, so
/// most words must fail the first test.
Clues clues_in(Memory& memory, const LoadedLibrary& library,
               std::span<const AddressRange> anonymous) {
  Clues clues;
  if (anonymous.empty()) return clues;
  const uint64_t lowest = raw(anonymous.front().start), reach = raw(anonymous.back().end) - lowest;
  uint64_t rejected = 0;
  const auto add_pointer = [&](std::vector<StaticWord>& list, StaticWord clue) {
    if (parts_within({clue.value, clue.value + 1}, anonymous).empty()) {
      rejected = raw(clue.value);
    } else {
      list.push_back(clue);
    }
  };
  for (const AddressRange& data : library.data) {
    const View words = memory.view(data.start, data.size());
    for (uint64_t offset = 0; offset < words.size(); offset += platform::kWord) {
      const uint64_t word = words.word(offset);
      if (word == rejected || word == 0) continue;
      const StaticWord clue{data.start + offset, Address{word}};
      if (tcmalloc::is_clue(word)) clues[1].push_back(clue);
      if (mimalloc2::is_clue(word)) clues[2].push_back(clue);
      if (word - lowest >= reach) continue;
      if (jemalloc::is_clue(word)) add_pointer(clues[0], clue);
      if (mimalloc3::is_clue(word)) add_pointer(clues[3], clue);
    }
  }
  return clues;
}

std::string allocator_in(std::string_view allocator, const LoadedLibrary& library) {
  return fmt::format("{} in {}", allocator, library.path.substr(library.path.rfind('/') + 1));
}

/// Ascending and disjoint.
std::vector<AddressRange> union_of(std::vector<AddressRange> ranges) {
  std::ranges::sort(ranges, {}, &AddressRange::start);
  std::vector<AddressRange> merged;
  for (const AddressRange& range : ranges) {
    if (range.end <= range.start) continue;
    if (merged.empty() || merged.back().end < range.start) merged.push_back(range);
    merged.back().end = std::max(merged.back().end, range.end);
  }
  return merged;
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
    for (const AddressRange& range : union_of(std::move(ranges)))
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
  for (LoadedLibrary& library : libraries) {
    progress.at("mapping native memory");
    const Clues clues = clues_in(memory, library, anonymous);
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
      library.data = difference(library.data, union_of(std::move(inventory->variables)));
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
    const Clues clues = clues_in(memory, library, anonymous);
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
