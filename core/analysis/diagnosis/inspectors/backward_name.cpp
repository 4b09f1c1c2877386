#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <array>

#include "analysis/diagnosis/inspector.h"

// Authors often say in its name that an attribute points back at an owner.
namespace unpin::inspectors {
namespace {

std::optional<Evidence> named_backward(const CycleEdges& at) {
  constexpr auto kWords = std::to_array<std::string_view>(
      {"prev", "previous", "parent", "owner", "back", "outer", "root", "up", "container"});
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(std::string(at.name())), '_');
  if (std::ranges::find_first_of(words, kWords) == words.end()) return std::nullopt;
  return Evidence{.weight = 4, .sentence = "Its name suggests that it points back."};
}

}  // namespace

const Inspector kBackwardName{.on_cycle = named_backward};

}  // namespace unpin::inspectors
