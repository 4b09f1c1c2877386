#pragma once

#include "capture/python/heap_view.h"

// The part of reading that is the same for every type.
namespace unpin::python {

/// Reads the object at `address` into `out`, which must be empty: first by its type's reader, then
/// its attributes, its fields and its class.
void read_object(HeapView& heap, Address address, const Type& type, Readout& out);

/// Reports each value that `keys` names, as in an instance or a split dict.
void read_split_values(HeapView& heap, const Object& holder, Address keys, Address values,
                       LabelKind kind, Readout& out);

/// The words of an instance that no rule decodes. Its type must have some.
AddressRange unknown_words(const HeapView& heap, Address object, const Type& type);

}  // namespace unpin::python
