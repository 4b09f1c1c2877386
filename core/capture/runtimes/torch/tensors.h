#pragma once

#include <functional>
#include <optional>

#include "capture/runtimes/runtime.h"
#include "capture/runtimes/torch/layout.h"

namespace unpin::torch {

/// Adds an edge that is made in C++, and that the collector does not see unless `flags` says so.
void link_native(python::Walker& walker, NodeId target, std::string_view name,
                 Flags<LabelFlag> flags = LabelFlag::Hidden, LabelKind kind = LabelKind::Fixed);

/// Makes a C++ object and its wrapper one node, with the owners of both less their hold on each
/// other. `strong` is the C++ object's count.
void merge_with_wrapper(python::Walker& walker, NodeId wrapper, Address object, uint32_t strong,
                        bool mutual);

/// Reads tensors and storages.
class Tensors {
 public:
  /// Adds the edges in a tensor's AutogradMeta.
  using MetaReader = std::function<void(Address impl, Address meta)>;

  Tensors(Workbench& bench, const Version& version, MetaReader read_meta);

  /// None unless a live TensorImpl is at `impl`.
  NodeId tensor_at(Address impl);
  NodeId storage_at(Address impl);
  uint32_t strong_count(Address impl) { return memory_.get<uint32_t>(impl + kStrongCount); }

  uint64_t unreadable() const { return unreadable_; }
  /// Tensors whose memory belongs to a back end, such as MKL-DNN.
  uint64_t opaque() const { return opaque_; }

 private:
  Address unwrap(Address wrapper, std::string_view impl_class);
  Address wrapper_in(Address slot);
  NodeId node_of(Address impl, uint64_t wrapper_slot, std::string_view impl_class, ClassId bare);
  void read_tensor_wrapper(const python::Object& wrapper);
  void read_storage_wrapper(const python::Object& wrapper);
  void read_tensor(NodeId node, Address impl);
  bool read_components(Address impl);
  std::optional<std::vector<int64_t>> read_shape(Address impl);
  void read_storage(NodeId node, Address impl);
  NodeId lender_in(Address context);

  Workbench& bench_;
  python::Walker& walker_;
  Memory& memory_;
  cpp::Rtti& rtti_;
  MetaReader read_meta_;
  LayoutChoice<WrapperLayout> wrappers_;
  LayoutChoice<TensorLayout> tensors_;
  LayoutChoice<StorageLayout> storages_;
  ClassId bare_tensor_;
  ClassId bare_storage_;
  uint64_t unreadable_ = 0;
  uint64_t opaque_ = 0;
};

}  // namespace unpin::torch
