#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "capture/cpp/rtti.h"
#include "capture/python/walker.h"
#include "capture/runtimes/loans.h"

namespace unpin {

/// What the runtimes share during one capture.
struct Workbench {
  explicit Workbench(python::Walker& walker) : walker(walker), rtti(walker.memory()) {}

  python::Walker& walker;
  cpp::Rtti rtti;
  std::vector<Loan> loans;
};

/// A C++ class whose instances matter even when nothing that is decoded leads to them.
struct SoughtClass {
  std::string_view base;  // mangled
  std::function<void(Address)> add_node;
  /// Whether `add_node` can tell a destroyed instance, as it must under an unknown allocator.
  bool rejects_the_dead = false;
};

/// What unpin knows about one tensor library. Its constructor teaches the walker the library's
/// types; their readers add buffers, tensors and C++ edges during the walk.
class Runtime {
 public:
  Runtime() = default;
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
  virtual ~Runtime() = default;

  virtual std::vector<SoughtClass> sought_classes() { return {}; }

  /// Runs when all edges are found and named: states the version and what could not be read.
  virtual void finish() = 0;
};

}  // namespace unpin
