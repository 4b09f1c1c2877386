// Every edge on the way frees the bytes, but the program needs most of them.
#include "analysis/diagnosis/candidate.h"
#include "analysis/diagnosis/inspector.h"

namespace unpin::inspectors {
namespace {

std::optional<Evidence> need_of_edge(const Candidate& at) {
  using namespace fix_weight;
  if (at.culprit.is(reasons::kOwnData))
    return Evidence{.weight = -2 * kNeeded, .sentence = "It is the leaked object's own data."};
  if (!at.is_dead() || at.facts.is_on_cycle || at.source().identity_only ||
      !at.edges.traced.empty())
    return std::nullopt;
  return Evidence{.weight = -kNeeded, .sentence = "The code uses it, and the cycle would remain."};
}

}  // namespace

const Inspector kNeededEdge{.on_candidate = need_of_edge};

}  // namespace unpin::inspectors
