// Every edge on the way frees the bytes, but the program needs most of them.
#include "analysis/diagnosis/candidate.h"
#include "analysis/diagnosis/inspector.h"

namespace unpin::inspectors {
namespace {

std::optional<Evidence> need_of_edge(const Candidate& at) {
  using namespace fix_weight;
  if (at.culprit.is(reasons::kOwnData))
    return Evidence{.weight = -2 * kNeeded, .sentence = "It is the leaked object's own data."};
  if (at.facts.is_on_cycle) {
    const Snapshot& snapshot = at.suspects.snapshot;
    const Shape shape = snapshot.shape(snapshot.shown(snapshot.target[at.facts.sample]));
    const bool holds_container = shape == Shape::List || shape == Shape::Dict ||
                                 shape == Shape::Tuple || shape == Shape::Set;
    if (holds_container && at.culprit.is(reasons::kCapture) && !at.source().in_user_code)
      return Evidence{.weight = -kNeeded, .sentence = "It is the closure's own data."};
    if (holds_container || at.culprit.is(reasons::kEntries))
      return Evidence{.weight = -2 * kHint, .sentence = "A container is usually its holder's own."};
  }
  if (!at.is_dead() || at.facts.is_on_cycle || at.source().identity_only ||
      !at.edges.traced.empty())
    return std::nullopt;
  return Evidence{.weight = -kNeeded, .sentence = "The code uses it, and the cycle would remain."};
}

}  // namespace

const Inspector kNeededEdge{.on_candidate = need_of_edge};

}  // namespace unpin::inspectors
