#pragma once

#include <functional>
#include <string_view>

#include "capture/python/walker.h"

namespace unpin {

/// Gives one name to all the edges that a single call, such as jax.clear_caches(), would cut, so
/// that they are reported as one cache. They are those that `belongs` accepts, and those of the C++
/// objects behind them.
void group_cache_edges(python::Walker& walker, std::string_view name,
                       const std::function<bool(NodeId holder, const Label& label)>& belongs);

}  // namespace unpin
