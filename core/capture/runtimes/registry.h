#pragma once

#include <memory>
#include <vector>

#include "capture/runtimes/runtime.h"

namespace unpin {

/// The runtime of each tensor library that the target has imported.
class Runtimes {
 public:
  explicit Runtimes(python::Walker& walker);

  Workbench& bench() { return bench_; }
  std::vector<SoughtClass> sought_classes();
  void finish();

 private:
  Workbench bench_;
  std::vector<std::unique_ptr<Runtime>> runtimes_;
};

}  // namespace unpin
