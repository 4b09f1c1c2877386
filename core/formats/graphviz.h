#pragma once

#include <string>

#include "base/progress.h"
#include "base/result.h"

namespace unpin {

/// The path of `dot`.
Result<std::string> find_graphviz();

/// Lays out and renders a graph in a child process: libgvc cannot be cancelled and calls exit.
Result<std::string> render_with_graphviz(const std::string& graph, const std::string& format,
                                         Progress& progress);

}  // namespace unpin
