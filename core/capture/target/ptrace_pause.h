#pragma once

#include <sys/types.h>

#include <memory>

#include "capture/target/target.h"

namespace unpin {

/// Stops every thread of `pid` with PTRACE_SEIZE and PTRACE_INTERRUPT. No signal is sent, and the
/// kernel resumes the threads if we die, so the target can never be left stopped. `registers`
/// is left empty unless those of every thread could be read.
Result<std::unique_ptr<Pause>> pause_with_ptrace(pid_t pid, const Architecture& architecture,
                                                 Progress& progress,
                                                 std::vector<Registers>& registers);

}  // namespace unpin
