#pragma once

#include "commands/fix/runs.h"

namespace unpin {

/// Patches the leaks of the first run one after another. Its report gets the repairs, and each
/// patch that passed is in the first fix of its finding. Ctrl-C keeps what has passed by then.
void repair_leaks(FinishedRun& first, Runs& runs, const Request& request, Host& host);

}  // namespace unpin
