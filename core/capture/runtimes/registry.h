#pragma once

#include <memory>
#include <vector>

#include "capture/runtimes/runtime.h"

namespace unpin {

/// The runtime of each tensor library that the target has imported.
class Runtimes {
 public:
  Runtimes(python::HeapView& heap, cpp::Rtti& rtti);

  std::vector<SoughtClass> sought_classes();
  void finish(python::Walker& walker);

 private:
  std::vector<std::unique_ptr<Runtime>> runtimes_;
};

}  // namespace unpin
