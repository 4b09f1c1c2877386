#include "capture/runtimes/registry.h"

#include <array>

#include "capture/runtimes/cupy/cupy_runtime.h"
#include "capture/runtimes/jax/jax_runtime.h"
#include "capture/runtimes/loans.h"
#include "capture/runtimes/numpy/numpy_runtime.h"
#include "capture/runtimes/tensorflow/tensorflow_runtime.h"
#include "capture/runtimes/torch/torch_runtime.h"
#include "capture/runtimes/xla/bfc_pools.h"

namespace unpin {
namespace {

struct Registration {
  std::string_view module;
  std::unique_ptr<Runtime> (*make)(const RuntimeContext&);
};

constexpr auto kRuntimes = std::to_array<Registration>({
    {"torch._C", torch::make_runtime},
    {"tensorflow", tensorflow::make_runtime},
    {"jaxlib", jax::make_runtime},
    {"cupy", cupy::make_runtime},
    {"numpy", numpy::make_runtime},
});

}  // namespace

Runtimes::Runtimes(python::HeapView& heap, cpp::Rtti& rtti) {
  if (heap.globals_of("tensorflow") != Address::Null || heap.globals_of("jaxlib") != Address::Null)
    runtimes_.push_back(xla::make_runtime({heap, rtti}));
  for (const auto& [module, make] : kRuntimes) {
    if (heap.globals_of(module) != Address::Null) runtimes_.push_back(make({heap, rtti}));
  }
}

std::vector<SoughtClass> Runtimes::sought_classes() {
  std::vector<SoughtClass> all;
  for (const auto& runtime : runtimes_)
    std::ranges::move(runtime->sought_classes(), std::back_inserter(all));
  return all;
}

void Runtimes::finish(python::Walker& walker) {
  for (const auto& runtime : runtimes_) runtime->finish(walker);
  attribute_loans(walker);
}

}  // namespace unpin
