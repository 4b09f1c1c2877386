#pragma once

#include <string>

namespace unpin {

/// The folder of the programs that came with this program or plugin. Libraries are in ../lib.
std::string programs_folder();

}  // namespace unpin
