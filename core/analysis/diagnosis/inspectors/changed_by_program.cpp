#include "analysis/diagnosis/inspector.h"

// Below the last edge that the program changes as it runs lies only the object's own data.
namespace unpin::inspectors {
namespace {

std::optional<Nomination> innermost_change(const Path& path) {
  for (size_t step = path.steps.size(); step-- > 0;) {
    if (path.source(step).reassigned) {
      return Nomination{step,
                        {&reasons::kOwner, path_weight::kChanges,
                         "The program sets it after its holder is built."}};
    }
    if (path.steps[step].is(reasons::kEntries) && path.source(step).grows) {
      return Nomination{step,
                        {&reasons::kEntries, path_weight::kChanges,
                         "The program adds to it after its holder is built."}};
    }
  }
  return std::nullopt;
}

}  // namespace

const Inspector kChangedByProgram{.on_live_path = innermost_change};

}  // namespace unpin::inspectors
