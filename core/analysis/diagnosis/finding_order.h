#pragma once

#include <compare>
#include <span>
#include <string_view>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// A finding's place in a report: the lesser comes first, and earlier fields count for more. A kind
/// of report leaves alone the fields that it has no use for.
struct Rank {
  bool is_minor = false;
  bool is_working_memory = false;
  bool is_owner = false;
  bool is_small_leak = false;
  bool pins_no_large_buffer = false;
  Verdict verdict = Verdict::Held;

  bool grows_only_in_objects = false;
  bool stands_still = false;
  bool is_on_host = false;
  double negated_rate = 0;

  bool is_suppressed = false;
  // Complemented, so that the larger comes first.
  uint64_t device_bytes = 0;
  uint64_t bytes = 0;
  uint64_t object_bytes = 0;
  std::string_view signature;

  auto operator<=>(const Rank&) const = default;
};

/// For one snapshot.
void rank_by_size(const Snapshot& snapshot, std::span<Finding> findings, uint64_t min_bytes);

/// For a series. Findings that grow alike keep their order.
void rank_by_growth(const Snapshot& snapshot, std::span<Finding> findings);

/// For the findings of many processes, whose snapshots are gone.
Rank rank_in_job(const Finding& finding, bool is_on_device);

}  // namespace unpin
