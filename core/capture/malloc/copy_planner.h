#pragma once

#include <optional>
#include <span>
#include <vector>

#include "capture/target/copy_plan.h"

namespace unpin::malloc {

/// A large block of malloc whose inner pages are payload. The word that has its size is kept, to
/// tell later whether the block is still there.
struct PayloadChunk : Payload {
  Address size_at{};
  uint64_t size_word = 0;
};

/// Decides what to copy of a process, so that it can run again before it is walked. The costly part
/// is done on construction, while it still runs.
class CopyPlanner {
 public:
  /// No block that overlaps `needed` is left out.
  CopyPlanner(Target& target, std::span<const Mapping> mappings,
              std::span<const AddressRange> needed);

  /// What a plan would have copied on construction.
  const std::vector<AddressRange>& expected() const { return expected_; }

  /// For the process as it is now. Nothing if it should rather stay stopped and be read page by
  /// page, because the copy would not fit in memory or would be mostly payload.
  std::optional<CopyPlan> plan(std::span<const Mapping> mappings) const;

 private:
  Target& target_;
  std::vector<PayloadChunk> payloads_;
  std::vector<AddressRange> expected_;
  uint64_t affordable_ = 0;
};

}  // namespace unpin::malloc
