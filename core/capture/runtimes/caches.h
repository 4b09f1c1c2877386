#pragma once

#include <functional>
#include <string_view>

#include "capture/python/walker.h"

namespace unpin {

/// Makes one class of the edges that a single call, such as jax.clear_caches(), would cut: those
/// that `belongs` accepts, and those of the C++ objects behind them.
void unite_caches(python::Walker& walker, std::string_view name,
                  const std::function<bool(NodeId holder, const Label& label)>& belongs);

}  // namespace unpin
