#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "capture/target/granule_table.h"
#include "capture/target/target.h"

// How a copy of a process differs from the one that was in its room before.
namespace unpin {

/// A part of a copy, and where we keep it.
struct CopyPiece {
  Address start;
  std::span<std::byte> mirror;
  bool is_unshared = false;

  Result<size_t> read(Target& target, size_t offset, std::span<std::byte> into) const {
    return is_unshared ? target.read_unshared(start + offset, into)
                       : target.read(start + offset, into);
  }
};

/// By this, a later copy can tell that its room still has an earlier one.
struct CopyRecord {
  explicit CopyRecord(std::vector<CopyPiece> pieces);
  bool has_layout_of(std::span<const CopyPiece> others) const;

  std::vector<CopyPiece> pieces;
  /// The kernel turns the pages that it takes back to zeros, which lowers this.
  uint64_t filled_granules = 0;
};

/// Brings a copy up to date, and keeps what it overwrites for as long as that is little.
class CopyChanges {
 public:
  /// Like `Target::read`. Several threads may update different pieces at once.
  Result<size_t> update(Target& target, const CopyPiece& piece);

  /// Whether all changes were kept, and what they replaced was the copy that `earlier` is of.
  bool are_all_since(const CopyRecord& earlier) const;

  /// The addresses of the words that differ, ascending.
  std::vector<Address> words() const;
  /// Puts the earlier contents into the copy, or the later ones back.
  void toggle();

 private:
  static constexpr size_t kMostGranules = 1024;

  struct Granule {
    Address start;
    std::byte* mirror;
    std::array<std::byte, kGranule> other;
  };

  void keep(Address start, std::byte* mirror);

  std::vector<Granule> granules_;
  std::mutex adding_;
  std::atomic<bool> has_overflowed_ = false;
  std::atomic<uint64_t> filled_granules_ = 0;
};

}  // namespace unpin
