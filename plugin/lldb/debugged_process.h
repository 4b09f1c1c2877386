#pragma once

#include <lldb/API/SBProcess.h>

#include <memory>

#include "capture/target/target.h"

namespace unpin {

/// The process that LLDB holds stopped: read directly when it is on this machine and the kernel
/// allows, which is about a hundred times faster, and through the SB API otherwise.
Result<std::unique_ptr<Target>> open_debugged_process(lldb::SBProcess process);

}  // namespace unpin
