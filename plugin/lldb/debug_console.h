#pragma once

#include <lldb/API/SBDebugger.h>

#include <string_view>

// Under lldb-dap, the answer to a command is shown in an editor's debug console.
namespace unpin {

bool serves_an_editor();

/// VS Code makes no link in a long answer, but does in output. So such a report's sites go there
/// too.
void link_sites_of(std::string_view report, lldb::SBDebugger& debugger);

}  // namespace unpin
