#pragma once

#include "report/steps_report.h"

namespace unpin {

/// One finding of a job, and the processes that have it.
struct FamilyFinding {
  const Finding* finding = nullptr;
  const RelativeReport* relative = nullptr;  // whose report shows it; null for the first process
  std::vector<const ProcessRole*> processes;
};

/// Leaks first, and otherwise in the order of the reports. `report` must have a role.
std::vector<FamilyFinding> findings_of_family(const StepsReport& report);

/// "ranks 0-1", "rank 0 and workers 71, 72".
std::string describe_processes(std::span<const ProcessRole* const> roles);

}  // namespace unpin
