#pragma once

#include <absl/container/node_hash_map.h>

#include <vector>

#include "capture/python/code_table.h"
#include "capture/python/readout.h"
#include "capture/python/running_frames.h"
#include "capture/python/types.h"

namespace unpin::python {

/// The object that a reader is asked to read.
struct Object {
  Address address;
  const Type& type;
  Address body;  // what its offsets count from
  View bytes;    // the fixed part of that
};

/// Labels that nearly every heap uses many times.
struct CommonLabels {
  LabelId item, element, key, value, through, instance_class, instance_dict, referent;
};

/// All that a reader may see: the target's memory and layouts, and the tables that give ids to
/// strings, labels, types and code. It knows nothing of nodes, edges or the order of the walk.
class HeapView {
 public:
  HeapView(Memory& memory, const Interpreter& python, Interner interner);
  HeapView(const HeapView&) = delete;
  HeapView& operator=(const HeapView&) = delete;

  Memory& memory() const { return memory_; }
  const Interpreter& python() const { return python_; }
  const Layout& layout() const { return layout_; }
  const Values& values() const { return values_; }
  const Counts& counts() const { return counts_; }
  RunningFrames& running_frames() { return running_frames_; }
  Types& types() { return types_; }
  CodeTable& codes() { return codes_; }
  const CommonLabels& labels() const { return labels_; }

  StringId string(std::string_view text) { return interner_.string(text); }
  LabelId label(LabelKind kind, std::string_view name = {}, Flags<LabelFlag> flags = {}) {
    return interner_.label(kind, name, flags);
  }
  /// The view is valid until the next string is interned.
  std::string_view name_of(const Type& type) const { return interner_.name_of(type.id); }

  /// The type of the Python object at `address`. It is null unless the header there has a count
  /// above zero and points at a type.
  const Type* type_of_object(Address address) {
    if (raw(address) < platform::kLowestAddress || raw(address) % platform::kWord != 0 ||
        counts_.owners(address) == 0)
      return nullptr;
    return types_.at(values_.type_of(address));
  }
  bool is_object(Address address) { return type_of_object(address) != nullptr; }

  /// The globals of an imported module, or null if it has not been imported.
  Address globals_of(std::string_view module);

  struct SharedKeys {
    const std::vector<LabelId>& labels;
    bool is_new;  // no object has asked for them before
  };
  /// A label for each name in a keys object that instances or split dicts share (PEP 412).
  SharedKeys shared_keys(Address keys, LabelKind kind) {
    if (last_labels_ != nullptr && last_keys_ == std::pair(keys, kind))
      return {*last_labels_, false};
    return find_shared_keys(keys, kind);
  }

 private:
  SharedKeys find_shared_keys(Address keys, LabelKind kind);

  Memory& memory_;
  const Interpreter& python_;
  const Layout& layout_;
  Interner interner_;
  Values values_;
  Counts counts_;
  RunningFrames running_frames_;
  Types types_;
  CodeTable codes_;
  CommonLabels labels_;
  absl::node_hash_map<std::pair<Address, LabelKind>, std::vector<LabelId>> shared_keys_;
  // Instances of one class tend to be read in a row, which saves most look-ups in that table.
  std::pair<Address, LabelKind> last_keys_{};
  const std::vector<LabelId>* last_labels_ = nullptr;
};

/// Reports a reference in a field that Python code cannot change, such as `__mro__`.
inline void link_fixed(HeapView& heap, Readout& out, Address target, std::string_view name) {
  if (target != Address::Null) out.link(target, heap.label(LabelKind::Fixed, name));
}

}  // namespace unpin::python
