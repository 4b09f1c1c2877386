#pragma once

#include <string>
#include <vector>

#include "report/summary.h"

// What the exports of a report share: which findings they show, and the words around them.
namespace unpin {

struct Selection {
  const Snapshot& snapshot;
  const LeakReport& report;
  std::vector<size_t> numbers;          // as `leaks` prints them, from 1
  const GrowthReport* steps = nullptr;  // the same report, if it is of a series

  const Finding& finding(size_t number) const { return report.findings[number - 1]; }
};

/// "16.0 MiB leaked", "A leak of 2.0 MiB a step", or "No leak found".
std::string headline_of(const Selection& selection);

/// The device's bytes that are in findings with this verdict.
uint64_t bytes_judged(const Selection& selection, const DeviceSummary& device, Verdict verdict);

/// "LEAK".
std::string verdict_of(const Finding& finding);

/// Sentences on what one snapshot cannot tell, what is left out, and how much is explained.
std::vector<std::string> closing_remarks(const Selection& selection);

}  // namespace unpin
