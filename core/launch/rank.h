#pragma once

#include "base/process_name.h"
#include "launch/agent.h"

// What torchrun, mpirun, srun and their like tell a process.
namespace unpin {

/// Nothing for a process that is alone, or whose UNPIN_RANK is no number.
std::optional<ProcessName> rank_in(const Environment& environment);

/// Refuses an UNPIN_RANK that is neither a number nor `none`.
Result<> check_own_rank(const Environment& environment);

/// A text that the ranks of one job share, and other jobs seldom do.
std::string job_in(const Environment& environment);

}  // namespace unpin
