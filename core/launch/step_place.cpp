#include "launch/step_place.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"

namespace unpin {

std::optional<StepPlace> StepPlace::parse(std::string_view text) {
  constexpr auto kKinds = std::to_array<std::string_view>(
      {"named", "method", "optimizer", "training", "evaluation", "request", "loop"});
  const std::vector<std::string> fields =
      absl::StrSplit(std::string(text), absl::MaxSplits('\t', 2));
  const bool is_inner = fields.front() == "inner-loop";
  const auto* kind = std::ranges::find(kKinds, is_inner ? "loop" : fields.front());
  if (fields.size() != 3 || kind == kKinds.end()) return std::nullopt;
  return StepPlace{static_cast<Kind>(kind - kKinds.begin()), is_inner, printable(fields[1]),
                   fields[2]};
}

}  // namespace unpin
