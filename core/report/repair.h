#pragma once

#include <string>
#include <vector>

#include "patch/patch.h"

namespace unpin {

/// One run of the program with a patch laid over it.
struct Trial {
  enum class Result : uint8_t {
    Passed,
    Partial,  // the edge has gone and the program ends well, but another holder takes over
    Failed,
  };

  Patch patch;
  Result result = Result::Failed;
  std::string outcome;  // a sentence
  bool is_workaround = false;
};

/// What `unpin fix` did about one leak. A patch that passed is in the finding's first fix.
struct Repair {
  size_t finding = 0;  // its index
  std::vector<Trial> trials;
  std::string obstacle;             // why it has no patch
  std::optional<Patch> workaround;  // in the user's code, for a library's leak
};

struct Repairs {
  std::vector<Repair> leaks;
  Patch own;       // every edit to the user's files that passed, with the workarounds
  Patch upstream;  // and to installed libraries
  bool is_written = false;
  bool was_interrupted = false;
  std::vector<std::string> outputs;  // the files that the diffs and reports are in

  /// The libraries of `upstream`.
  std::vector<std::string> packages() const;
};

}  // namespace unpin
