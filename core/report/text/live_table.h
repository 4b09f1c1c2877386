#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/growth/series.h"

namespace unpin {

struct WatchedProcess {
  std::string name;
  std::span<const Step> steps;  // from the baseline on; not empty
};

/// The lines that `watch` keeps on a terminal: one for each process, with its rates so far.
std::vector<std::string> live_table(std::span<const WatchedProcess> processes,
                                    double seconds_per_step);

}  // namespace unpin
