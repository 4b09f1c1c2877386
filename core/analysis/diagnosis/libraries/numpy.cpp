#include "analysis/diagnosis/libraries/library.h"

// NumPy, and CuPy, which has the same interface.
namespace unpin::libraries {
namespace {

std::string_view array_copy(const Snapshot& snapshot, NodeId view) {
  const std::string_view package = package_of(snapshot, snapshot.class_of[view]);
  return package == "numpy" || package == "cupy" ? "view.copy()" : "";
}

}  // namespace

const Library kNumpy{.copy_expression = array_copy};

}  // namespace unpin::libraries
