#pragma once

#include "capture/python/heap_view.h"

// The rules for CPython's own types, in three families.
namespace unpin::python {

void add_container_rules(HeapView& heap);
void add_callable_rules(HeapView& heap);
void add_other_builtin_rules(HeapView& heap);

/// For the greenlet package, on which gevent and SQLAlchemy's asyncio support are built.
void add_greenlet_rule(HeapView& heap);

inline void add_builtin_rules(HeapView& heap) {
  add_container_rules(heap);
  add_callable_rules(heap);
  add_other_builtin_rules(heap);
  add_greenlet_rule(heap);
}

/// Gives the function, frame or generator being read the scope of its code. Before 3.11 a code
/// object does not know its qualified name, and takes it from `qualified_name`. Returns false if no
/// code object is at `code`.
bool set_scope(HeapView& heap, Readout& out, Address code, Address qualified_name = Address::Null);

}  // namespace unpin::python
