#pragma once

#include <memory>
#include <string>
#include <vector>

#include "capture/python/layout.h"
#include "capture/target/memory.h"

namespace unpin::python {

/// The CPython in a target.
struct Interpreter {
  std::shared_ptr<const Layout> layout;
  std::string version;
  Address runtime{};    // _PyRuntime
  Address type_type{};  // PyType_Type

  /// Finds it by its exported symbols, and checks the layout table against its memory.
  static Result<Interpreter> find(Memory& memory, uint64_t pid);

  /// Whether some file that the process has loaded is CPython, or is for another processor.
  static bool may_be_loaded(Memory& memory);

  /// The PyInterpreterState of the main interpreter and of each subinterpreter.
  std::vector<Address> states(Memory& memory) const;

  /// The PyThreadState of each thread of one interpreter.
  std::vector<Address> threads(Memory& memory, Address state) const;

  /// While this is true the collector's lists are broken and its objects half cleared.
  bool is_collecting(Memory& memory) const;
};

}  // namespace unpin::python
