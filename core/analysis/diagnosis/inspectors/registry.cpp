#include <fmt/format.h>

#include "analysis/diagnosis/inspector.h"

// Where one holder becomes many objects, what is above is long-lived and what is below piles up.
namespace unpin::inspectors {
namespace {

constexpr Reason kChain = known_shape("unbroken chain", EditKind::BreakChain);

/// Whether each of a few owners has so many entries that those, and not the owners, are the leak.
bool is_long_history(uint32_t entries, uint32_t owners) {
  constexpr uint32_t kLongHistory = 16, kHistoryToOwners = 4;
  return owners <= 2 ? entries > owners
                     : entries / owners >= std::max(kLongHistory, kHistoryToOwners * owners);
}

/// The container at `step`, or a longer one inside its entries.
Nomination fullest_container(const Path& path, size_t step) {
  for (size_t inner = step + 1; inner < path.steps.size(); ++inner) {
    if (path.steps[inner].is(reasons::kEntries) && path.source(inner).grows &&
        is_long_history(path.steps[inner].instances, path.steps[step].instances))
      step = inner;
  }
  return {step,
          {&reasons::kEntries, path_weight::kGrows,
           fmt::format("{} of its entries lead to the memory.", path.steps[step].instances)}};
}

std::optional<Nomination> where_it_multiplies(const Path& path) {
  for (size_t index = 0; index < path.steps.size(); ++index) {
    const PathStep& step = path.steps[index];
    if (step.reason->is_about_keys) {
      return Nomination{index,
                        {step.reason, path_weight::kGrows,
                         step.is(reasons::kValueHoldsKey)
                             ? "It leads from a weak-keyed value back to that value's key."
                             : "The mapping keeps its own keys alive."}};
    }
    if (!step.is(reasons::kEntries)) {
      if (!step.repeats) continue;
      return Nomination{index,
                        {&kChain, path_weight::kGrows, "Each object holds the one before it."}};
    }
    // Objects that one container is known to register are registered by any other that has them.
    if (step.instances >= 2 &&
        (path.is_registered || path.source(index).grows || path.source(index).may_grow))
      return fullest_container(path, index);
  }
  return std::nullopt;
}

}  // namespace

const Inspector kRegistry{.on_live_path = where_it_multiplies};

}  // namespace unpin::inspectors
