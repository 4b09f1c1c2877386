#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>
#include <vector>

#include "capture/runtimes/torch/tensors.h"

namespace unpin::torch {

/// Finds what backward nodes have saved. No operator's layout is needed: a SavedVariable is known
/// by its shape, and its name by its place among the `_saved_*` properties of the node's Python
/// class.
class SavedTensors {
 public:
  using NodeAt = std::function<python::Referent(Address)>;

  SavedTensors(const RuntimeContext& context, const Version& version, Tensors& tensors,
               NodeAt backward_node_at);

  /// `fields` is what the node has beyond a Node's own; it may reach past the node's end.
  void read_fields(AddressRange fields, std::string_view class_name, python::Readout& out);

  /// False unless a `std::vector<SavedVariable>` is at `vector`.
  bool read_list(Address vector, std::string_view name, python::Readout& out);

  uint64_t unreadable() const { return unreadable_; }

 private:
  const std::vector<std::string>& names_of(std::string_view class_name);
  bool is_saved(Address address);
  bool is_list(Address vector);
  void read(Address saved, std::string_view name, python::Readout& out);
  void read_hooks(Address hooks, std::string_view name, python::Readout& out);

  python::HeapView& heap_;
  Memory& memory_;
  cpp::Rtti& rtti_;
  Tensors& tensors_;
  NodeAt backward_node_at_;
  LayoutChoice<SavedLayout> layouts_;
  Address classes_;
  absl::flat_hash_map<std::string, std::vector<std::string>> names_;
  uint64_t unreadable_ = 0;
};

/// The dict of `torch._C._functions`, which has a class for each built-in backward node.
Address backward_classes(python::HeapView& heap);

}  // namespace unpin::torch
