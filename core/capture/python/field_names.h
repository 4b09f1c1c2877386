#pragma once

#include <map>
#include <string>
#include <string_view>

#include "capture/python/values.h"

namespace unpin::python {

/// By their offsets in an instance's body.
using FieldNames = std::map<uint64_t, std::string>;

/// Reads each of Cython's .pxd files once. Generated bindings have hundreds of classes in one.
class PxdFiles {
 public:
  /// The lines of the file that declare this class; empty if there are none.
  std::string_view declaration(const std::string& path, const std::string& type);

 private:
  std::map<std::string, std::map<std::string, std::string>> classes_by_path_;
};

/// Adds the names of the fields that the C type at `type` declares and its members leave out. They
/// come from a table of the standard library's types, from getters, and from Cython's .pxd files.
void add_field_names(Memory& memory, const Layout& layout, Address type, PxdFiles& files,
                     FieldNames& names);

/// The attributes that a .pxd file gives a `cdef class`, if they fill the bytes from `start` to
/// `end` exactly. Otherwise some type's size was misjudged, and there are none.
FieldNames fields_in_pxd(std::string_view text, std::string_view type, uint64_t start,
                         uint64_t end);

}  // namespace unpin::python
