// A leak is carried from step to step by a container that gains entries, or by a chain.
#include <fmt/format.h>

#include "analysis/diagnosis/candidate.h"
#include "analysis/diagnosis/inspector.h"
#include "base/text.h"

namespace unpin::inspectors {
namespace {

std::optional<Evidence> carrier_of_growth(const Candidate& at) {
  using namespace fix_weight;
  if (at.facts.extends_chain) {
    return Evidence{.weight = kCarriesGrowth,
                    .sentence = "Each step gives it a value that holds the one before."};
  }
  if (!at.suspects.gains_entries(at.culprit.edges)) return std::nullopt;
  // A user may keep results on purpose, and then the fault is in what each of them holds.
  const bool is_users = at.edges.origin == Origin::User || at.source().in_user_code;
  return Evidence{.weight = kCarriesGrowth + (is_users ? 0 : kFirstChoice),
                  .sentence = fmt::format("It keeps gaining entries: these came in {}.",
                                          counted(at.facts.steps_with_gains, "step"))};
}

}  // namespace

const Inspector kGains{.on_candidate = carrier_of_growth};

}  // namespace unpin::inspectors
