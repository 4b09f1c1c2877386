#include "analysis/diagnosis/former_names.h"
#include "analysis/diagnosis/inspector.h"

// An attribute that is called just `parent` or `prev` points back by convention.
namespace unpin::inspectors {
namespace {

std::optional<Evidence> named_backward(const CycleEdges& at) {
  if (!is_backward_name(at.name())) return std::nullopt;
  return Evidence{.weight = 4, .sentence = "Its name says that it points back."};
}

}  // namespace

const Inspector kBackwardName{.on_cycle = named_backward};

}  // namespace unpin::inspectors
