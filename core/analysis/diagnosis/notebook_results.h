#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace unpin {

/// Whether edges with this label are where IPython keeps what cells have shown.
inline bool keeps_notebook_results(std::string_view label) {
  constexpr auto kPlaces = std::to_array<std::string_view>(
      {"__main__.Out[", "__main__._oh[", "HistoryManager.output_hist[", "DisplayHook._",
       "InteractiveShell.user_ns_hidden[", "ExecutionResult.result"});
  return std::ranges::any_of(
      kPlaces, [&](std::string_view place) { return label.find(place) != label.npos; });
}

}  // namespace unpin
