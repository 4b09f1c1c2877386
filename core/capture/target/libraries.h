#pragma once

#include <string>
#include <vector>

#include "capture/target/memory.h"

namespace unpin {

/// A shared library or the program itself, as the target has it loaded. One that has other memory
/// between its segments has an entry for each part.
struct LoadedLibrary {
  std::string path;
  AddressRange range;
  std::vector<AddressRange> data;  // the pages of its variables that have been written
  bool is_loader = false;          // glibc's ld.so
};

/// In address order.
std::vector<LoadedLibrary> find_libraries(Memory& memory);

}  // namespace unpin
