#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "capture/cpp/rtti.h"
#include "capture/python/heap_view.h"

namespace unpin {

namespace python {
class Walker;
}

/// What the readers of a tensor library may see of the target.
struct RuntimeContext {
  python::HeapView& heap;
  cpp::Rtti& rtti;
};

/// A C++ class whose instances matter even when nothing that is decoded leads to them. The native
/// search finds those by their vtables.
struct SoughtClass {
  std::string_view base;  // mangled
  /// Reports an instance with `add_object`. No object is being read, so it cannot report edges.
  std::function<void(Address, python::Readout&)> report;
  /// Whether `report` can tell a destroyed instance, as it must under an unknown allocator.
  bool detects_destroyed = false;
};

/// What unpin knows about one tensor library. Its constructor adds rules for the library's types,
/// whose readers report buffers, tensors and C++ references during the walk.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  virtual std::vector<SoughtClass> sought_classes() { return {}; }

  /// Records the version and warns of what could not be read. It runs when all edges are found and
  /// named, and is the only part of a runtime that sees the graph.
  virtual void finish(python::Walker& walker) = 0;
};

}  // namespace unpin
