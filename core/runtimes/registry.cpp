#include "runtimes/registry.h"

#include <fmt/format.h>

#include "python/origins.h"
#include "runtimes/torch/torch_runtime.h"

namespace unpin {

std::vector<std::unique_ptr<Runtime>> make_runtimes(python::Walker& walker) {
  std::vector<std::unique_ptr<Runtime>> runtimes;
  runtimes.push_back(torch::make_runtime(walker));
  return runtimes;
}

void warn_of_unread_libraries(python::Walker& walker) {
  for (const std::string_view library : {"tensorflow", "jax", "cupy"}) {
    if (python::find_module(walker.draft(), library) != NodeId::None) {
      walker.warn(fmt::format("{} is imported, but unpin does not count its arrays.", library));
    }
  }
}

}  // namespace unpin
