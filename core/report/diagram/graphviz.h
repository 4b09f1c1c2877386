#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "base/progress.h"
#include "base/result.h"

namespace unpin {

/// How long a caller waits for Graphviz, and what its user can do when that fails.
struct GraphvizUse {
  std::chrono::seconds time_limit{60};
  std::string_view draw_less = "Draw one finding with --finding";
  std::string_view do_without = "use --format dot, which needs no Graphviz";
};

/// The path of `dot`.
Result<std::string> find_graphviz(const GraphvizUse& use = {});

/// Lays out and renders a graph in a child process: libgvc cannot be cancelled and calls exit.
Result<std::string> render_with_graphviz(const std::string& graph, const std::string& format,
                                         Progress& progress, const GraphvizUse& use = {});

}  // namespace unpin
