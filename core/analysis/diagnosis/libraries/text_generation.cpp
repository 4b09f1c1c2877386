#include "analysis/diagnosis/libraries/library.h"

// A language model's KV cache is a local that grows at each token, just as a leak does. It is told
// from one only by the name that libraries give the call, such as `generate` or `_sample`.
namespace unpin::libraries {
namespace {

bool generates_text(std::string_view qualified_name) {
  constexpr auto kWords = std::to_array<std::string_view>({"generate", "decode", "sample"});
  const std::string_view name = qualified_name.substr(qualified_name.rfind('.') + 1);
  return std::ranges::any_of(
      kWords, [&](std::string_view word) { return name.find(word) != std::string_view::npos; });
}

}  // namespace

const Library kTextGeneration{.fills_its_locals = generates_text};

}  // namespace unpin::libraries
