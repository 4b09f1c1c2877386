#include "capture/host/unreachable_blocks.h"

#include <absl/container/flat_hash_set.h>

#include <array>
#include <cstring>
#include <ranges>

#include "base/parallel.h"
#include "capture/native_search/plain_data.h"
#include "capture/target/ranges.h"

namespace unpin::host {
namespace {

using platform::kWord;

/// The best pointer to a block that was found.
enum class Reach : uint8_t { None, Inside, AtStart };

struct Mark {
  uint32_t block;
  Reach reach;
};

/// A bit for each cache line of the address space, folded until it fits the processor's cache. Most
/// words of a process point at none of the few blocks in doubt, and fail this test without a
/// branch.
class LineFilter {
 public:
  void add(AddressRange range) {
    const uint64_t first = raw(range.start) / kLine;
    const uint64_t count = std::min(raw(range.end) / kLine - first + 1, kBits);
    for (uint64_t line = first; line < first + count; ++line)
      words_[line % kBits / 64] |= uint64_t{1} << line % 64;
  }

  bool may_have(uint64_t address) const {
    return (words_[address / kLine % kBits / 64] >> address / kLine % 64 & 1U) != 0;
  }

 private:
  static constexpr uint64_t kLine = 64, kBits = uint64_t{1} << 22U;

  std::vector<uint64_t> words_ = std::vector<uint64_t>(kBits / 64);
};

class Marker {
 public:
  Marker(python::Walker& walker, const malloc::HeapMap& heap,
         std::span<const AddressRange> candidates, std::span<const AddressRange> buffers)
      : walker_(walker),
        memory_(walker.memory()),
        heap_(heap),
        candidates_(candidates),
        buffers_(buffers),
        from_roots_(candidates.size()),
        reach_(candidates.size()) {
    for (const AddressRange& block : candidates) {
      filter_.add(block);
      for (Address each = granule_of(block.start); each <= block.end; each = each + kGranule) {
        if (first_in_granule_.find(each) == nullptr) first_in_granule_.set(each, &block);
      }
    }
  }

  void mark_from(std::span<const AddressRange> roots, Progress& progress) {
    const size_t count = memory_.is_copied() ? 32 : 1;
    std::vector<std::vector<Mark>> found(count);
    const auto scan_share = [&](size_t share) {
      for (size_t index = roots.size() * share / count; index < roots.size() * (share + 1) / count;
           ++index)
        scan(roots[index], found[share]);
    };
    in_parallel(count, scan_share, progress, "looking for lost blocks");
    for (const Mark mark : std::views::join(found)) add_root(mark);
  }

  void mark_from(std::span<const Address> values) {
    for (const Address value : values) {
      if (const std::optional<Mark> mark = mark_by(value)) add_root(*mark);
    }
  }

  /// A pointer deep into a block may be how its owner knows it, as with Rust's hash tables. More
  /// often it is left from what was there before, which shows when others of that size have none.
  /// Such a block keeps nothing either, so each round may show that more sizes are being lost.
  std::vector<bool> unreachable() && {
    constexpr int kMostRounds = 4;
    spread();
    for (int round = 1; round < kMostRounds && add_lost_sizes(); ++round) spread();
    std::vector<bool> is_lost(reach_.size());
    for (size_t index = 0; index < reach_.size(); ++index)
      is_lost[index] = reach_[index] == Reach::None;
    return is_lost;
  }

 private:
  void add_root(Mark mark) {
    from_roots_[mark.block] = std::max(from_roots_[mark.block], mark.reach);
  }

  /// Returns whether a block has just lost its only kind of pointer by that.
  bool add_lost_sizes() {
    constexpr uint32_t kFewestAlike = 2;
    absl::flat_hash_map<uint64_t, uint32_t> lost_by_size;
    for (size_t index = 0; index < reach_.size(); ++index) {
      const uint64_t size = candidates_[index].size();
      if (reach_[index] == Reach::None && ++lost_by_size[size] == kFewestAlike)
        lost_sizes_.insert(size);
    }
    for (uint32_t index = 0; index < reach_.size(); ++index) {
      if (is_stale({index, reach_[index]})) return true;
    }
    return false;
  }

  bool is_stale(Mark mark) const {
    return mark.reach == Reach::Inside && lost_sizes_.contains(candidates_[mark.block].size());
  }

  std::optional<Mark> mark_by(Address value) const {
    constexpr uint64_t kLongestStruct = 4096 + 64;
    const AddressRange* block = first_in_granule_.find(value);
    if (block == nullptr) return std::nullopt;
    const AddressRange* last = &candidates_.back();
    while (block != last && block[1].start <= value) ++block;
    // The last word of one of glibc's blocks is the next chunk's header, which its lists point at.
    const bool is_next_header = value + kWord == block->end && block->size() % (2 * kWord) != 0;
    if (!block->contains(value) || is_next_header) return std::nullopt;
    const uint64_t offset = raw(value) - raw(block->start);
    // Some integer or half-overwritten pointer falls in any large block. A pointer that is an
    // owner's only one to a block is aligned.
    if (offset > kLongestStruct && raw(value) % (2 * kWord) != 0) return std::nullopt;
    return Mark{static_cast<uint32_t>(block - candidates_.data()),
                is_near_start(value, *block) ? Reach::AtStart : Reach::Inside};
  }

  /// Whether the word is in an object that has no use for addresses. Text and code seldom end on a
  /// word, so their last bytes overwrite a part of whatever pointer was there before.
  bool is_no_pointer(Address place) const {
    std::optional<malloc::Block> block = heap_.pooled_at(place);
    // The last word of one of glibc's blocks does not count as inside it.
    if (const uint32_t chunk = heap_.chunk_at(place - kWord); !block && chunk != kNone)
      block = heap_.chunks()[chunk];
    const NodeId node = block ? walker_.known_node_at(block->start) : NodeId::None;
    if (node == NodeId::None) return false;
    const Shape shape = walker_.draft().shape(node);
    if (shape != Shape::Bytes) return is_plain_value(shape) || shape == Shape::Code;
    // The program may have packed an address into the bytes themselves.
    const Address body = walker_.values().body(block->start);
    return walker_.types()[walker_.draft().class_of[node]].has(python::abi::kBytesFlag) &&
           place + kWord > body + python::abi::kBytesData + memory_.word(body + python::abi::kSize);
  }

  void scan_words(AddressRange words, std::vector<Mark>& marks) const {
    constexpr uint64_t kBatch = 256;
    const View bytes = memory_.view(words.start, words.size());
    const uint64_t count = bytes.size() / kWord;
    std::array<uint16_t, kBatch> passed;  // NOLINT(*-member-init): there is a call for each block
    for (uint64_t first = 0; first < count; first += kBatch) {
      const char* batch = bytes.text().data() + first * kWord;
      const uint64_t length = std::min(kBatch, count - first);
      size_t found = 0;
      for (uint64_t index = 0; index < length; ++index) {
        uint64_t word = 0;
        std::memcpy(&word, batch + index * kWord, kWord);
        passed[found] = static_cast<uint16_t>(index);
        found += size_t{word != 0} & size_t{filter_.may_have(word)};
      }
      for (const uint16_t index : std::span(passed).first(found)) {
        const uint64_t offset = (first + index) * kWord;
        consider(words.start + offset, bytes.pointer(offset), marks);
      }
    }
  }

  void consider(Address place, Address value, std::vector<Mark>& marks) const {
    const std::optional<Mark> mark = mark_by(value);
    if (!mark || reach_[mark->block] >= mark->reach) return;
    if (mark->reach == Reach::Inside && is_no_pointer(place)) return;
    // A pool's free blocks still have the pointers of the objects that they were.
    if (parts_within({place, place + kWord}, heap_.python_arenas()).empty() ||
        heap_.pooled_at(place) || !heap_.is_allocators(place))
      marks.push_back(*mark);
  }

  void scan(AddressRange range, std::vector<Mark>& marks) const {
    constexpr uint64_t kLarge = uint64_t{1} << 20U;
    // A small array of integers may well be one of addresses.
    if (range.size() <= kGranule) return scan_words(range, marks);
    for (const AddressRange& part : parts_between(range, buffers_)) {
      const AddressRange words{round_up(part.start, kWord),
                               std::max(part.end, round_up(part.start, kWord))};
      if (words.size() < kLarge) {
        scan_words(words, marks);
      } else if (memory_.is_copied() || !native_search::is_plain_data(memory_, words)) {
        const Architecture& architecture = memory_.architecture();
        const AddressRange pages{architecture.page_of(words.start),
                                 architecture.round_up_to_page(words.end)};
        for (const AddressRange& written : parts_within(words, memory_.pages_at_hand(pages)))
          scan_words(written, marks);
      }
    }
  }

  void spread() {
    std::ranges::fill(reach_, Reach::None);
    std::vector<Mark> marks;
    for (uint32_t block = 0; block < from_roots_.size(); ++block) {
      if (from_roots_[block] != Reach::None) marks.push_back({block, from_roots_[block]});
    }
    while (!marks.empty()) {
      const auto [block, reach] = marks.back();
      marks.pop_back();
      if (is_stale({block, reach})) continue;
      const Reach before = reach_[block];
      reach_[block] = std::max(before, reach);
      if (before == Reach::None) scan(candidates_[block], marks);
    }
  }

  python::Walker& walker_;
  Memory& memory_;
  const malloc::HeapMap& heap_;
  std::span<const AddressRange> candidates_;
  std::span<const AddressRange> buffers_;
  std::vector<Reach> from_roots_;
  std::vector<Reach> reach_;
  absl::flat_hash_set<uint64_t> lost_sizes_;
  LineFilter filter_;
  GranuleTable<const AddressRange> first_in_granule_;
};

std::vector<AddressRange> roots_in(const Memory& memory, const malloc::HeapMap& heap,
                                   std::span<const AddressRange> candidates,
                                   const std::vector<bool>& is_root,
                                   std::span<const Registers> threads) {
  std::vector<AddressRange> roots;
  for (const LoadedLibrary& library : heap.libraries())
    roots.insert(roots.end(), library.data.begin(), library.data.end());
  const std::vector<AddressRange> dead = united(dead_stacks(memory, threads));
  for (const AddressRange& range : heap.other()) {
    for (const AddressRange& live : parts_between(range, dead))
      std::ranges::copy(parts_between(live, candidates), std::back_inserter(roots));
  }
  for (const malloc::Pool& pool : heap.pools())
    roots.push_back({pool.first, pool[pool.blocks].start});
  for (size_t index = 0; index < is_root.size(); ++index) {
    const auto [start, size] = heap.chunks()[index];
    if (is_root[index]) roots.push_back({start, start + size});
  }
  return roots;
}

/// ctypes and most bindings hand an address to Python as an int, whose digits disguise it.
std::vector<Address> addresses_in_integers(python::Walker& walker) {
  const Snapshot& draft = walker.draft();
  std::vector<Address> values;
  for (const NodeId node : draft.nodes()) {
    if (draft.shape(node) != Shape::Integer) continue;
    if (const auto value = walker.values().two_digit_integer(draft.address[node]))
      values.push_back(Address{*value});
  }
  return values;
}

}  // namespace

bool is_near_start(Address value, AddressRange block) {
  constexpr uint64_t kLongestHeader = 128;
  const uint64_t alignment = std::min(raw(value) & -raw(value), kGranule);
  return block.size() <= kGranule || raw(value) - raw(block.start) <= kLongestHeader + alignment;
}

std::vector<AddressRange> dead_stacks(const Memory& memory, std::span<const Registers> threads) {
  std::vector<AddressRange> dead;
  for (const Registers& thread : threads) {
    const Address top = thread.stack_pointer - memory.architecture().red_zone;
    if (const Mapping* mapping = holding(memory.mappings(), top))
      dead.push_back({mapping->range.start, top - raw(top) % kWord});
  }
  return dead;
}

std::vector<bool> find_unreachable(python::Walker& walker, const malloc::HeapMap& heap,
                                   std::span<const AddressRange> candidates,
                                   const std::vector<bool>& is_root,
                                   std::span<const AddressRange> buffers,
                                   std::span<const Registers> threads, Progress& progress) {
  if (candidates.empty()) return {};
  Marker marker(walker, heap, candidates, buffers);
  marker.mark_from(roots_in(walker.memory(), heap, candidates, is_root, threads), progress);
  for (const Registers& thread : threads) marker.mark_from(thread.values);
  marker.mark_from(addresses_in_integers(walker));
  return std::move(marker).unreachable();
}

}  // namespace unpin::host
