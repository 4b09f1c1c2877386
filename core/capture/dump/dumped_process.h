#pragma once

#include <memory>
#include <string>
#include <vector>

#include "capture/target/target.h"

namespace unpin {

/// Where to look for the binaries of a dumped process, if not at the paths that it had.
struct BinarySearch {
  std::vector<std::string> files;  // each must be one of the process's
  std::string sysroot;
  std::vector<std::string> hints;  // each may be
};

/// The process in an ELF core file or in a minidump of LLDB.
Result<std::unique_ptr<Target>> open_dump(const std::string& path, const BinarySearch& search = {});

}  // namespace unpin
