#pragma once

#include <absl/container/flat_hash_map.h>

#include <string>

#include "capture/runtimes/torch/saved_tensors.h"

namespace unpin::torch {

/// Reads the backward graph: its nodes, their hooks, and the `ctx` of custom Functions.
class Autograd {
 public:
  Autograd(const RuntimeContext& context, const Version& version, Tensors& tensors);

  /// Null unless a live Node is at `node`. It names the Python wrapper, if there is one.
  python::Referent node_at(Address node);
  void read_meta(Address impl, Address meta, python::Readout& out);

  uint64_t unreadable() const { return unreadable_ + saved_.unreadable(); }

 private:
  const NodeLayout* layout_of(Address node);
  uint32_t strong_count(Address node);
  Address context_of(Address node);
  ClassId class_for(Address node);
  void read_wrapper(const python::Object& wrapper, python::Readout& out);
  void read_context(const python::Object& context, python::Readout& out);
  void read_node(Address node, bool hooks_are_visible, python::Readout& out);
  void read_own_fields(Address node, const NodeLayout& layout, python::Readout& out);
  void read_hook(Address slot, std::string_view name, bool is_visible, python::Readout& out);
  void read_hooks(Address vector, std::string_view name, bool is_visible, python::Readout& out);
  bool shows_context(Address node);

  python::HeapView& heap_;
  Memory& memory_;
  cpp::Rtti& rtti_;
  Tensors& tensors_;
  SavedTensors saved_;
  LayoutChoice<MetaLayout> metas_;
  LayoutChoice<NodeLayout> nodes_;
  LayoutChoice<ContextLayout> contexts_;
  absl::flat_hash_map<Address, ClassId> classes_;    // by vtable, or by the class of the ctx
  absl::flat_hash_map<Address, std::string> names_;  // by vtable
  uint64_t unreadable_ = 0;
};

}  // namespace unpin::torch
