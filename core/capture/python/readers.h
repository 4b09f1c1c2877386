#pragma once

#include "capture/python/walker.h"

// The rules for CPython's own types, in three families.
namespace unpin::python {

void learn_containers(Walker& walker);
void learn_callables(Walker& walker);
void learn_other_builtins(Walker& walker);

/// Gives a function, frame or generator the scope of its code. Before 3.11 a code object does not
/// know its qualified name, and takes it from `qualified_name`.
void set_scope(Walker& walker, NodeId node, Address code, Address qualified_name = Address::Null);

}  // namespace unpin::python
