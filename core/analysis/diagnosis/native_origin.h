#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/retention/describe.h"

namespace unpin {

/// The native code that allocated a leak's blocks, or took a count and kept it.
struct NativeOrigin {
  struct Frame {
    std::string function;  // empty if the file has no name for it
    std::string file;      // a library, or Python source
    uint32_t line = 0;
    Address instruction{};  // null for a Python frame
  };

  std::string library;  // the name of its file, without the folder
  std::string function;
  std::vector<Frame> frames;  // the innermost first

  /// Without the versions and the platform that follow a library's name.
  std::string stem() const { return library.substr(0, library.find('.')); }
};

/// The innermost library on a stack besides the runtimes and the interpreter, or else the innermost
/// of those. Nothing if the stack has no native frame.
std::optional<NativeOrigin> origin_of_stack(const Snapshot& snapshot, StackId stack);

/// The Python line whose call a stack is in, then the user's line above it.
std::vector<Location> calls_on_stack(const Snapshot& snapshot, StackId stack);

}  // namespace unpin
