#include "analysis/gpu/pool_model.h"

#include <algorithm>

namespace unpin {
namespace {

// c10's kMinBlockSize, kSmallSize, kSmallBuffer, kMinLargeAlloc, kLargeBuffer and kRoundLarge.
constexpr uint64_t kPoolGrain = 512, kLargestSmallBlock = 1U << 20U, kSmallSegment = 2U << 20U;
constexpr uint64_t kLeastWithOwnSegment = 10U << 20U, kSharedSegment = 20U << 20U;
constexpr uint64_t kSegmentGrain = 2U << 20U;
constexpr uint64_t kExpandableAddresses = uint64_t{kSharedSegment} << 38U;

uint64_t next_multiple(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

}  // namespace

uint64_t PoolModel::segment_bytes_for(uint64_t bytes) {
  if (bytes <= kLargestSmallBlock) return kSmallSegment;
  return bytes < kLeastWithOwnSegment ? kSharedSegment : next_multiple(bytes, kSegmentGrain);
}

void PoolModel::index(uint32_t segment, Pieces::iterator piece, bool is_present) {
  Segment& own = segments_[segment];
  const auto update = [&](auto& set, const auto& key) {
    if (is_present) {
      set.insert(key);
    } else {
      set.erase(key);
    }
  };
  if (piece->second.state == State::Free)
    update(free_, FreeBlock{own.pool, piece->second.bytes, own.rank, segment, piece->first});
  if (piece->second.state == State::Unmapped) update(own.unmapped, piece->first);
}

/// Gives a part of one piece a new state, and returns the piece that it is then in.
PoolModel::Place PoolModel::change(Place place, uint64_t bytes, State state) {
  Pieces& pieces = segments_[place.segment].pieces;
  const auto put = [&](uint64_t start, uint64_t end, State what) {
    if (start != end)
      index(place.segment, pieces.emplace(start, Piece{end - start, what}).first, true);
  };
  const auto take = [&](Pieces::iterator piece) {
    const std::pair<uint64_t, Piece> taken = *piece;
    index(place.segment, piece, false);
    pieces.erase(piece);
    return taken;
  };
  uint64_t start = place.offset;
  uint64_t end = start + bytes;
  const auto [old_start, old] = take(std::prev(pieces.upper_bound(start)));
  put(old_start, start, old.state);
  put(end, old_start + old.bytes, old.state);
  if (state != State::Used) {
    auto next = pieces.lower_bound(end);
    if (next != pieces.begin() && std::prev(next)->second.state == state)
      start = take(std::prev(next)).first;
    if (next != pieces.end() && next->second.state == state) end += take(next).second.bytes;
  }
  put(start, end, state);
  return {place.segment, start};
}

uint64_t PoolModel::room_to_grow(const FreeBlock& block) const {
  const Pieces& pieces = segments_[block.segment].pieces;
  const auto next = pieces.upper_bound(block.offset);
  const bool can_grow = next != pieces.end() && next->second.state == State::Unmapped;
  return block.bytes + (can_grow ? next->second.bytes : 0);
}

std::optional<PoolModel::Place> PoolModel::find_free(Pool pool, uint64_t bytes) const {
  auto best = free_.lower_bound({pool, bytes});
  if (best == free_.end() || best->pool != pool) return std::nullopt;
  // For the best fit, a block before unmapped addresses is as large as it could become.
  for (auto next = std::next(best); settings_.expandable_segments && next != free_.end() &&
                                    next->pool == pool &&
                                    room_to_grow(*next) < room_to_grow(*best);)
    best = next++;
  const uint64_t too_large =
      bytes < settings_.max_split_bytes ? settings_.max_split_bytes : bytes + kSharedSegment;
  if (best->bytes >= too_large) return std::nullopt;
  return Place{best->segment, best->offset};
}

bool PoolModel::reserve(uint64_t bytes) {
  if (bytes > limit_ - reserved_) return false;
  reserved_ += bytes;
  peak_ = std::max(peak_, reserved_);
  return true;
}

/// Maps pages at the lowest address that has room, counting the free blocks beside them.
std::optional<PoolModel::Place> PoolModel::expand(Pool pool, uint64_t bytes) {
  const auto [entry, is_new] = expandable_.try_emplace(pool, segments_.size());
  if (is_new) segments_.push_back({pool, 0, {{0, {kExpandableAddresses, State::Unmapped}}}, {0}});
  const Segment& segment = segments_[entry->second];
  const auto has_room = [&](Pieces::const_iterator piece) {
    uint64_t room = 0;
    for (; room < bytes && piece != segment.pieces.end() && piece->second.state != State::Used;
         ++piece)
      room += piece->second.bytes;
    return room >= bytes;
  };
  std::optional<uint64_t> start;
  for (auto offset = segment.unmapped.begin(); !start && offset != segment.unmapped.end();
       ++offset) {
    auto piece = segment.pieces.find(*offset);
    if (piece != segment.pieces.begin() && std::prev(piece)->second.state == State::Free) --piece;
    if (has_room(piece)) start = piece->first;
  }
  const uint64_t page = pool.second ? kSmallSegment : kSharedSegment;
  while (start) {
    auto piece = segment.pieces.find(*start);
    const uint64_t at_hand = piece->second.state == State::Free ? piece->second.bytes : 0;
    if (at_hand >= bytes) return Place{entry->second, *start};
    if (at_hand != 0) ++piece;
    const uint64_t mapped = std::min(next_multiple(bytes - at_hand, page), piece->second.bytes);
    if (!reserve(mapped)) break;
    change({entry->second, piece->first}, mapped, State::Free);
  }
  return std::nullopt;
}

std::optional<PoolModel::Place> PoolModel::grow(Pool pool, uint64_t bytes, uint64_t rank) {
  if (settings_.expandable_segments) return expand(pool, bytes);
  const uint64_t size = segment_bytes_for(bytes);
  if (!reserve(size)) return std::nullopt;
  const Place place{static_cast<uint32_t>(segments_.size()), 0};
  segments_.push_back({pool, rank, {{0, {size, State::Free}}}, {}});
  index(place.segment, segments_.back().pieces.begin(), true);
  return place;
}

/// Gives back a whole segment, or the whole pages of an expandable one.
void PoolModel::release(const FreeBlock& block) {
  Segment& segment = segments_[block.segment];
  if (settings_.expandable_segments) {
    const uint64_t page = block.pool.second ? kSmallSegment : kSharedSegment;
    const uint64_t start = next_multiple(block.offset, page);
    const uint64_t end = (block.offset + block.bytes) / page * page;
    if (start >= end) return;
    reserved_ -= end - start;
    change({block.segment, start}, end - start, State::Unmapped);
  } else if (segment.pieces.size() == 1) {
    reserved_ -= block.bytes;
    free_.erase(block);
    segment.pieces.clear();
  }
}

/// Releases one block that is too large to split and as large as `bytes`, or else several.
bool PoolModel::release_oversize(Pool pool, uint64_t bytes) {
  if (settings_.max_split_bytes == PoolSettings::kNoLimit) return false;
  const uint64_t wanted = std::max(bytes, settings_.max_split_bytes);
  const std::vector<FreeBlock> oversize(free_.lower_bound({pool, settings_.max_split_bytes}),
                                        free_.lower_bound({pool, UINT64_MAX}));
  const auto enough = std::ranges::lower_bound(oversize, wanted, {}, &FreeBlock::bytes);
  if (enough != oversize.end()) {
    release(*enough);
    return true;
  }
  uint64_t released = 0;
  for (auto block = oversize.rbegin(); block != oversize.rend() && released < wanted; ++block) {
    released += block->bytes;
    release(*block);
  }
  return released >= wanted;
}

void PoolModel::empty_cache() {
  for (const FreeBlock& block : std::vector(free_.begin(), free_.end())) release(block);
}

std::optional<PoolModel::Place> PoolModel::allocate(uint64_t bytes, uint32_t stream,
                                                    uint64_t rank) {
  bytes = next_multiple(bytes, kPoolGrain);
  const Pool pool{stream, bytes <= kLargestSmallBlock};
  std::optional<Place> place = find_free(pool, bytes);
  if (!place) place = grow(pool, bytes, rank);
  if (!place && release_oversize(pool, bytes)) place = grow(pool, bytes, rank);
  if (!place) {
    ++retries_;
    empty_cache();
    place = grow(pool, bytes, rank);
  }
  if (!place) return std::nullopt;
  const uint64_t whole = segments_[place->segment].pieces.at(place->offset).bytes;
  const bool splits = pool.second || settings_.expandable_segments ||
                      (bytes < settings_.max_split_bytes && whole - bytes > kLargestSmallBlock);
  return change(*place, splits ? bytes : whole, State::Used);
}

void PoolModel::free(Place place) {
  change(place, segments_[place.segment].pieces.at(place.offset).bytes, State::Free);
}

}  // namespace unpin
