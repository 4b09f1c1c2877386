// An owner passes `self` down to what it makes, so a back-pointer is stored while one of its
// target's methods runs.
#include "analysis/diagnosis/candidate.h"
#include "analysis/diagnosis/inspector.h"

namespace unpin::inspectors {
namespace {

std::optional<Evidence> stored_by_its_target(const Candidate& at) {
  if (!at.facts.is_on_cycle || at.edges.kind != LabelKind::Attribute) return std::nullopt;
  const std::optional<Observation>& seen = at.suspects.observation(at.culprit.edges);
  if (!seen || seen->method_of_target.empty()) return std::nullopt;
  return Evidence{.weight = fix_weight::kFirstChoice + 2 * fix_weight::kHint,
                  .sentence = "It points back at its owner, whose " + seen->method_of_target +
                              " led to the store."};
}

}  // namespace

const Inspector kHandsItselfDown{.on_candidate = stored_by_its_target};

}  // namespace unpin::inspectors
