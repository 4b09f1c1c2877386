#pragma once

#include <optional>
#include <span>
#include <vector>

#include "capture/target/target.h"

namespace unpin {

/// A large block of malloc in which samples show no pointer: a tensor's data, as a rule.
struct Payload {
  AddressRange range;      // the whole pages inside it
  Address chunk{};         // where its header is
  uint64_t size_word = 0;  // of that header
  bool is_filled = false;  // mostly not zeros, which could also be a sparse table
};

struct CopyPlan {
  std::vector<AddressRange> copied;
  std::vector<Payload> left_out;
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
  std::vector<Payload> payloads_;
  std::vector<AddressRange> expected_;
  uint64_t affordable_ = 0;
};

}  // namespace unpin
