#pragma once

#include <lldb/API/SBDebugger.h>

#include <memory>

#include "commands/traps.h"

namespace unpin {

/// For the selected process, which must be stopped.
Result<std::unique_ptr<Traps>> traps_in(lldb::SBDebugger& debugger);

}  // namespace unpin
