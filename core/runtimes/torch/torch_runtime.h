#pragma once

#include <memory>

#include "runtimes/runtime.h"

namespace unpin::torch {

/// Tensors, storages, `.grad` and view bases. A C++ object and its Python wrapper live and die
/// together, so they are one node, whose owners are those of both less their hold on each other.
std::unique_ptr<Runtime> make_runtime(python::Walker& walker);

}  // namespace unpin::torch
