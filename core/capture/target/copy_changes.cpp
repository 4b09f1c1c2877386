#include "capture/target/copy_changes.h"

#include <algorithm>
#include <cstring>

#include "capture/target/mirrors.h"

namespace unpin {
namespace {

bool is_filled_granule(const std::byte* granule) {
  static constexpr std::array<std::byte, kGranule> kZeros{};
  return std::memcmp(granule, kZeros.data(), kGranule) != 0;
}

// The processor's own prefetcher stops at the end of each page.
void prefetch_granule(const std::byte* granule) {
  constexpr size_t kLine = 64;
  for (size_t offset = 0; offset < kGranule; offset += kLine) __builtin_prefetch(granule + offset);
}

}  // namespace

CopyRecord::CopyRecord(std::vector<CopyPiece> pieces) : pieces(std::move(pieces)) {
  for (const CopyPiece& piece : this->pieces) {
    for (size_t offset = 0; offset < piece.mirror.size(); offset += kGranule)
      filled_granules += uint64_t{is_filled_granule(&piece.mirror[offset])};
  }
}

bool CopyRecord::has_layout_of(std::span<const CopyPiece> others) const {
  const auto layout = [](const CopyPiece& piece) {
    return std::tuple(piece.start, piece.mirror.data(), piece.mirror.size());
  };
  return std::ranges::equal(pieces, others, {}, layout, layout);
}

Result<size_t> CopyChanges::update(Target& target, const CopyPiece& piece) {
  // What is read stays in the processor's cache, and only what differs is written to memory.
  constexpr size_t kAtOnce = size_t{256} << 10U;
  std::vector<std::byte> fresh(std::min(kAtOnce, piece.mirror.size()));
  size_t done = 0;
  uint64_t filled = 0;
  while (done < piece.mirror.size() && !has_overflowed_) {
    const std::span into = std::span(fresh).first(std::min(kAtOnce, piece.mirror.size() - done));
    if (piece.read(target, done, into).value_or(0) != into.size()) has_overflowed_ = true;
    for (size_t offset = 0; offset < into.size() && !has_overflowed_; offset += kGranule) {
      std::byte* mirror = &piece.mirror[done];
      prefetch_granule(mirror + kGranule);
      write_as_it_is(*mirror);
      filled += uint64_t{is_filled_granule(mirror)};
      if (std::memcmp(mirror, &into[offset], kGranule) != 0) {
        keep(piece.start + done, mirror);
        std::memcpy(mirror, &into[offset], kGranule);
      }
      done += kGranule;
    }
  }
  filled_granules_ += filled;
  if (done == piece.mirror.size()) return done;
  return piece.read(target, done, piece.mirror.subspan(done)).map([&](size_t rest) {
    return done + rest;
  });
}

void CopyChanges::keep(Address start, std::byte* mirror) {
  const std::scoped_lock lock(adding_);
  if (granules_.size() == kMostGranules) {
    has_overflowed_ = true;
  } else {
    std::memcpy(granules_.emplace_back(start, mirror).other.data(), mirror, kGranule);
  }
}

bool CopyChanges::are_all_since(const CopyRecord& earlier) const {
  return !has_overflowed_ && filled_granules_ == earlier.filled_granules;
}

std::vector<Address> CopyChanges::words() const {
  std::vector<Address> words;
  for (const Granule& granule : granules_) {
    for (size_t offset = 0; offset < kGranule; offset += platform::kWord) {
      if (std::memcmp(granule.mirror + offset, &granule.other[offset], platform::kWord) != 0)
        words.push_back(granule.start + offset);
    }
  }
  std::ranges::sort(words);
  return words;
}

void CopyChanges::toggle() {
  for (Granule& granule : granules_)
    std::ranges::swap_ranges(granule.other, std::span(granule.mirror, kGranule));
}

}  // namespace unpin
