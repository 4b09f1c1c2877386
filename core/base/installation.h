#pragma once

#include <filesystem>

// The parts of unpin find each other from the running program or plugin, so a prefix can move.
namespace unpin {

/// Where `unpin` and `unpin-viewer` are.
std::filesystem::path folder_of_programs();

/// Where the LLDB plugin, the CUPTI ledger and the sampler are.
std::filesystem::path folder_of_libraries();

/// Where the editor set-ups are.
std::filesystem::path folder_of_data();

}  // namespace unpin
