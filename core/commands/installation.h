#pragma once

#include <filesystem>

// The parts of unpin find each other from the running program or plugin, so a prefix can move.
namespace unpin {

/// Where `unpin` and `unpin-viewer` are.
std::filesystem::path folder_of_programs();

/// Where the LLDB plugin and the CUPTI ledger are.
std::filesystem::path folder_of_libraries();

/// Where the editor set-ups are.
std::filesystem::path folder_of_data();

}  // namespace unpin
