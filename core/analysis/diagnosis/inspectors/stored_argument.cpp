#include "analysis/diagnosis/inspector.h"

// An object owns what it makes, and what it is given is probably someone else's.
namespace unpin::inspectors {
namespace {

std::optional<Evidence> origin_of_value(const CycleEdges& at) {
  if (at.source.from_argument == at.source.from_call) return std::nullopt;
  if (at.source.from_argument)
    return Evidence{.weight = 3, .sentence = "The code stores an argument there."};
  return Evidence{.weight = -3, .sentence = "The code that stores the value also makes it."};
}

}  // namespace

const Inspector kStoredArgument{.on_cycle = origin_of_value};

}  // namespace unpin::inspectors
