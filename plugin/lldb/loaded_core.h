#pragma once

#include <lldb/API/SBProcess.h>

#include <memory>

#include "capture/target/target.h"

namespace unpin {

/// The core file or minidump that LLDB has loaded, read from its file. LLDB's own reads would not
/// tell what a core lacks, or that a binary is of another build.
Result<std::unique_ptr<Target>> open_loaded_core(lldb::SBProcess& process);

}  // namespace unpin
