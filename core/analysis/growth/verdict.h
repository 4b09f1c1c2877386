#pragma once

#include "analysis/growth/growth_report.h"

namespace unpin {

/// How the findings of this signature moved.
Growth growth_of(const Series& series, const Finding& finding);

/// Whether it is garbage that the collector, which is on, will free.
inline bool awaits_collector(const Snapshot& snapshot, const Finding& finding) {
  return finding.kind == Kind::Cycle && snapshot.process.collector_enabled;
}

/// Revises the verdict of one snapshot, and whether the finding is minor, by its growth.
void give_verdict(const Snapshot& snapshot, const GrowthOptions& options, uint64_t judged_steps,
                  Finding& finding);

}  // namespace unpin
