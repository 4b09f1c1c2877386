#pragma once

#include <memory>
#include <vector>

#include "runtimes/runtime.h"

namespace unpin {

std::vector<std::unique_ptr<Runtime>> make_runtimes(python::Walker& walker);

/// Warns of each imported tensor library whose buffers no runtime counts.
void warn_of_unread_libraries(python::Walker& walker);

}  // namespace unpin
