#include "capture/malloc/copy_planner.h"

#include <array>

#include "base/parallel.h"
#include "capture/malloc/glibc.h"
#include "capture/malloc/inventory.h"
#include "capture/malloc/other_allocators.h"
#include "capture/target/proc_files.h"
#include "capture/target/ranges.h"

namespace unpin::malloc {
namespace {

using platform::kWord;

constexpr uint64_t kSmallestPayload = uint64_t{1} << 20U;
// Smaller blocks cost as much to check as to copy, so they are sought only if there are very many.
constexpr uint64_t kSmallestOfMany = LargeRun::kSmallest, kWorthAFinerSearch = uint64_t{512} << 20U;
constexpr uint64_t kSampleWords = 64, kSampleSize = kSampleWords * kWord;
// PayloadChunk that cannot be told apart from its neighbours is copied, but only up to this much.
constexpr uint64_t kMostWasted = uint64_t{2} << 30U;
// Copying less than this is quicker than a search of the libraries for other allocators.
constexpr uint64_t kWorthAnotherSearch = uint64_t{128} << 20U;
// Copying this much costs less than starting again when a block of zeros proves to be a table.
constexpr uint64_t kFewestZeros = uint64_t{256} << 20U;

/// Looks at a few words of a process, which may be running.
class Sampler {
 public:
  Sampler(Target& target, std::span<const Mapping> mappings)
      : target_(target), mappings_(mappings), architecture_(target.architecture()) {}

  const Architecture& architecture() const { return architecture_; }

  bool read(Address address, std::span<uint64_t> words) const {
    return target_.read(address, std::as_writable_bytes(words)).value_or(0) == words.size_bytes();
  }

  uint64_t word_at(Address address) const {
    uint64_t word = 0;
    return read(address, std::span(&word, 1)) ? word : 0;
  }

  /// How many words at `address` are not zero; nothing if one of them is a pointer.
  std::optional<uint64_t> filled_words(Address address) const {
    std::array<uint64_t, kSampleWords> words{};
    const auto is_pointer = [&](uint64_t word) {
      return word != 0 && architecture_.fits_address_space(word) &&
             holding(mappings_, Address{word}) != nullptr;
    };
    if (!read(address, words) || std::ranges::any_of(words, is_pointer)) return std::nullopt;
    return words.size() - std::ranges::count(words, 0);
  }

  bool is_blank(Address address) const { return filled_words(address) == 0; }

  /// Whether samples from end to end are mostly not zero; nothing if one has a pointer.
  std::optional<bool> is_filled(AddressRange range, uint64_t samples) const {
    const uint64_t stride = (range.size() - kSampleSize) / (samples - 1) / kWord * kWord;
    uint64_t filled = 0;
    for (uint64_t index = 0; index < samples; ++index) {
      const std::optional<uint64_t> words = filled_words(range.start + index * stride);
      if (!words) return std::nullopt;
      filled += *words;
    }
    return filled > samples * kSampleWords / 2;
  }

 private:
  Target& target_;
  std::span<const Mapping> mappings_;
  Architecture architecture_;
};

/// Probes memory at intervals. Where a probe shows no pointer, the header of the block is sought
/// since the last one: only that tells exactly where the block ends.
class PayloadSearch {
 public:
  PayloadSearch(Sampler sampler, uint64_t smallest) : sampler_(sampler), smallest_(smallest) {}

  void run(AddressRange touched) {
    // One large block is often followed by another.
    constexpr uint64_t kFirstStride = uint64_t{8} << 10U;
    constexpr uint64_t kMostInARow = 64, kSeldom = 16;
    uint64_t stride = kFirstStride;
    uint64_t failures = 0;
    Address start = touched.start;
    while (start + smallest_ <= touched.end) {
      const Address probe = start + stride;
      const bool is_plain = sampler_.filled_words(probe).has_value();
      // Under another allocator every search fails, so a long stretch gets only a few.
      const bool is_searched = is_plain && (failures < kMostInARow || failures % kSeldom == 0);
      const std::optional<PayloadChunk> payload =
          is_searched ? starting_in({start, probe}, touched.end) : std::nullopt;
      failures = is_plain && !payload ? failures + 1 : 0;
      if (payload) {
        found.push_back(*payload);
        start = add_following(*payload, touched.end);
        stride = kFirstStride;
        continue;
      }
      if (is_plain) unexplained_bytes += stride;
      start = probe;
      stride = std::min(2 * stride, smallest_ / 2);
    }
    // Where an allocator rounds sizes up, each block is a run of touched pages by itself.
    const uint64_t rest = raw(touched.end) - raw(std::min(start, touched.end));
    if (rest >= kSmallestOfMany && sampler_.filled_words(page_of(start + rest / 2)))
      unsearched_bytes += rest;
  }

  /// Adds the blocks that have no header. Only their touched pages count, as in a heap of glibc.
  void add(std::span<const LargeRun> runs, std::span<const AddressRange> touched) {
    std::vector<PayloadChunk> added;
    Address next{};
    for (const LargeRun& run : runs) {
      if (run.range.start < next) continue;
      next = run.range.end;
      for (const AddressRange& part : parts_within(run.range, touched)) {
        if (part.size() < smallest_) continue;
        if (const auto payload = payload_in(part, run.size_word, sampler_.word_at(run.size_word))) {
          added.push_back(*payload);
          unexplained_bytes -= std::min(unexplained_bytes, part.size());
        }
      }
    }
    // Numbers in such a block may have passed for a header of glibc's.
    std::erase_if(found, [&](const PayloadChunk& payload) {
      const auto after = std::ranges::upper_bound(
          added, payload.range.start, {}, [](const PayloadChunk& each) { return each.range.end; });
      return after != added.end() && after->range.start < payload.range.end;
    });
    found.insert(found.end(), added.begin(), added.end());
    std::ranges::sort(found, {}, [](const PayloadChunk& each) { return each.range.start; });
  }

  std::vector<PayloadChunk> found;
  uint64_t unexplained_bytes = 0;  // that look like payload, in no block that was found
  uint64_t unsearched_bytes = 0;   // that look like it, in runs that are too short for a block

 private:
  Address page_of(Address address) const { return sampler_.architecture().page_of(address); }

  /// Whether the chunks after one of `size` agree with it, up to the heap's unused rest.
  bool is_followed(Address chunk, uint64_t size, Address end) const {
    constexpr int kConvincingRun = 4;
    constexpr uint64_t kAnyRoom = uint64_t{1} << 40U;
    for (int count = 0; count < kConvincingRun; ++count) {
      chunk = chunk + size;
      if (chunk >= end) return chunk == page_of(chunk);
      std::array<uint64_t, 2> header{};
      if (!sampler_.read(chunk, header) ||
          ((header[1] & glibc::kPreviousInUse) == 0 && header[0] != size))
        return false;
      size = glibc::heap_chunk_size(header[1], kAnyRoom);
      if (size == 0) return false;
    }
    return true;
  }

  std::optional<PayloadChunk> payload_in(Address chunk, uint64_t word) const {
    return payload_in({chunk, chunk + (word & ~glibc::kChunkFlags)}, chunk + kWord, word);
  }

  std::optional<PayloadChunk> payload_in(AddressRange block, Address size_at, uint64_t word) const {
    const bool is_small = block.size() < kSmallestPayload;
    const uint64_t page_size = sampler_.architecture().page_size;
    // The first pages have the object's header, also after malloc has aligned it.
    if (page_of(block.end) <= page_of(block.start) + 4 * page_size) return std::nullopt;
    const AddressRange inside{page_of(block.start) + 3 * page_size, page_of(block.end) - page_size};
    // A small block of zeros is more often a table. One sample rules out most of those.
    if (is_small && sampler_.is_blank(inside.start)) return std::nullopt;
    const std::optional<bool> is_filled = sampler_.is_filled(inside, is_small ? 6 : 16);
    if (is_small && is_filled == false) return std::nullopt;
    return is_filled ? std::optional(PayloadChunk{{inside, *is_filled}, size_at, word})
                     : std::nullopt;
  }

  /// In a heap, each header leads to the next. Returns where probing goes on.
  Address add_following(const PayloadChunk& first, Address end) {
    constexpr int kMostSmallInARow = 256;
    Address chunk = first.size_at - kWord + (first.size_word & ~glibc::kChunkFlags);
    for (int small = 0; small < kMostSmallInARow && chunk < end; ++small) {
      const uint64_t word = sampler_.word_at(chunk + kWord);
      const uint64_t size = glibc::heap_chunk_size(word, raw(end) - raw(chunk));
      if (size == 0) break;
      if (const auto payload = size < smallest_ ? std::nullopt : payload_in(chunk, word)) {
        found.push_back(*payload);
        small = 0;
      }
      chunk = chunk + size;
    }
    return page_of(chunk);
  }

  std::optional<PayloadChunk> starting_in(AddressRange range, Address end) {
    // An array of large integers is full of what could be a header.
    constexpr uint64_t kMostCandidates = 64;
    words_.resize(range.size() / kWord);
    if (!sampler_.read(range.start, words_)) return std::nullopt;
    uint64_t candidates = 0;
    for (size_t index = words_.size(); index != 0 && candidates < kMostCandidates;) {
      index -= 2;
      const Address chunk = range.start + index * kWord;
      const uint64_t word = words_[index + 1], room = raw(end) - raw(chunk);
      if (word < smallest_) continue;
      uint64_t size =
          glibc::mapped_chunk_size(sampler_.architecture(), chunk, words_[index], word, room);
      if (const uint64_t in_heap = glibc::heap_chunk_size(word, room - 1); in_heap != 0) {
        ++candidates;
        if (is_followed(chunk, in_heap, end)) size = in_heap;
      }
      if (size == 0) continue;
      if (const std::optional<PayloadChunk> payload = payload_in(chunk, word)) return payload;
    }
    return std::nullopt;
  }

  Sampler sampler_;
  uint64_t smallest_;
  std::vector<uint64_t> words_;
};

PayloadSearch search_in(std::span<const AddressRange> touched, Sampler sampler, uint64_t smallest) {
  constexpr size_t kShares = 64;
  std::vector<PayloadSearch> shares(kShares, PayloadSearch(sampler, smallest));
  in_parallel(kShares, [&](size_t share) {
    for (size_t index = touched.size() * share / kShares;
         index < touched.size() * (share + 1) / kShares; ++index)
      shares[share].run(touched[index]);
  });
  PayloadSearch whole(sampler, smallest);
  for (const PayloadSearch& share : shares) {
    whole.found.insert(whole.found.end(), share.found.begin(), share.found.end());
    whole.unexplained_bytes += share.unexplained_bytes;
    whole.unsearched_bytes += share.unsearched_bytes;
  }
  return whole;
}

std::vector<AddressRange> writable_ranges(std::span<const Mapping> mappings) {
  std::vector<AddressRange> ranges;
  for (const Mapping& mapping : mappings) {
    if (mapping.writable) ranges.push_back(mapping.range);
  }
  return ranges;
}

template <typename Payloads>
std::vector<AddressRange> without(std::span<const AddressRange> ranges, const Payloads& left_out) {
  std::vector<AddressRange> holes;
  holes.reserve(left_out.size());
  for (const Payload& payload : left_out) holes.push_back(payload.range);
  std::vector<AddressRange> parts;
  for (const AddressRange& range : ranges)
    std::ranges::copy(parts_between(range, holes), std::back_inserter(parts));
  return parts;
}

}  // namespace

CopyPlanner::CopyPlanner(Target& target, std::span<const Mapping> mappings,
                         std::span<const AddressRange> needed)
    : target_(target) {
  const auto touched = target.pages_to_copy(writable_ranges(mappings));
  if (!touched) return;
  std::optional<std::vector<LargeRun>> large_runs;
  const auto search_down_to = [&](uint64_t smallest) {
    PayloadSearch search = search_in(*touched, {target, mappings}, smallest);
    if (search.unexplained_bytes < kWorthAnotherSearch) return search;
    if (!large_runs) {
      Memory memory(target, {mappings.begin(), mappings.end()});
      large_runs = find_large_runs(memory);
    }
    search.add(*large_runs, *touched);
    return search;
  };
  const PayloadSearch coarse = search_down_to(kSmallestPayload);
  PayloadSearch search = coarse.unexplained_bytes + coarse.unsearched_bytes < kWorthAFinerSearch
                             ? coarse
                             : search_down_to(kSmallestOfMany);
  payloads_ = std::move(search.found);
  // Blocks that are made from now on are mostly payload too.
  const uint64_t rest = total_size(without(*touched, payloads_));
  const uint64_t useful = rest - std::min(rest, search.unexplained_bytes);
  affordable_ = std::min(spare_memory() / 2, std::max(kMostWasted, useful + useful / 2));

  uint64_t zeros = 0;
  for (const PayloadChunk& payload : payloads_)
    zeros += payload.is_filled ? 0 : payload.range.size();
  std::erase_if(payloads_, [&](const PayloadChunk& payload) {
    return (!payload.is_filled && zeros < kFewestZeros) ||
           std::ranges::any_of(needed, [&](AddressRange range) {
             return range.start < payload.range.end && payload.range.start < range.end;
           });
  });
  expected_ = without(*touched, payloads_);
  if (total_size(expected_) > affordable_) expected_.clear();
}

std::optional<CopyPlan> CopyPlanner::plan(std::span<const Mapping> mappings) const {
  if (expected_.empty()) return std::nullopt;
  constexpr uint64_t kSamples = 3;
  const Sampler sampler(target_, mappings);
  std::vector<std::optional<bool>> is_filled(payloads_.size());
  in_parallel(payloads_.size(), [&](size_t index) {
    const PayloadChunk& payload = payloads_[index];
    if ((sampler.word_at(payload.size_at) ^ payload.size_word) <= glibc::kPreviousInUse)
      is_filled[index] = sampler.is_filled(payload.range, kSamples);
  });
  CopyPlan plan;
  for (size_t index = 0; index < payloads_.size(); ++index) {
    if (is_filled[index])
      plan.left_out.emplace_back(payloads_[index]).is_filled &= *is_filled[index];
  }
  auto touched = target_.pages_to_copy(without(writable_ranges(mappings), plan.left_out));
  if (!touched || total_size(*touched) > affordable_) return std::nullopt;
  plan.copied = std::move(*touched);
  return plan;
}

}  // namespace unpin::malloc
