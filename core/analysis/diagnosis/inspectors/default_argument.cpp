#include "analysis/diagnosis/inspector.h"

// A default, as in `lambda self=self: ...`, is a capture by another spelling.
namespace unpin::inspectors {
namespace {

std::optional<Evidence> default_on_cycle(const CycleEdges& at) {
  if (at.edges.kind != LabelKind::Default) return std::nullopt;
  return Evidence{&reasons::kCapture, kSureOnCycle,
                  "A parameter's default holds its own function."};
}

}  // namespace

const Inspector kDefaultArgument{.on_cycle = default_on_cycle};

}  // namespace unpin::inspectors
