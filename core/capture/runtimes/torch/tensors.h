#pragma once

#include <functional>
#include <optional>

#include "capture/runtimes/runtime.h"
#include "capture/runtimes/torch/layout.h"
#include "snapshot/gpu_state.h"

namespace unpin::torch {

/// Reports a reference that is made in C++. The collector does not see it unless `flags` says so.
void link_native(python::HeapView& heap, python::Readout& out, const python::Referent& target,
                 std::string_view name, Flags<LabelFlag> flags = LabelFlag::Hidden,
                 LabelKind kind = LabelKind::Fixed);

/// Makes a C++ object and its wrapper one node, with the owners of both less their hold on each
/// other. `strong` is the C++ object's count.
void merge_with_wrapper(python::Readout& out, Address wrapper, Address object, uint32_t strong,
                        bool mutual);

/// Reads tensors and storages.
class Tensors {
 public:
  /// Reports the references in a tensor's AutogradMeta.
  using MetaReader = std::function<void(Address impl, Address meta, python::Readout& out)>;

  Tensors(const RuntimeContext& context, const Version& version, MetaReader read_meta);

  /// Null unless a live TensorImpl is at `impl`. It names the Python wrapper, if there is one.
  python::Referent tensor_at(Address impl);
  python::Referent storage_at(Address impl);
  uint32_t strong_count(Address impl) { return memory_.get<uint32_t>(impl + kStrongCount); }

  uint64_t unreadable() const { return unreadable_; }
  /// Tensors whose memory belongs to a back end, such as MKL-DNN.
  uint64_t opaque() const { return opaque_; }
  /// The storages that came from other processes through CUDA IPC.
  const std::vector<IpcMemory>& borrowed() const { return borrowed_; }

 private:
  Address unwrap(Address wrapper, std::string_view impl_class);
  Address wrapper_in(Address slot);
  python::Referent referent_of(Address impl, uint64_t wrapper_slot, std::string_view impl_class,
                               ClassId bare);
  void read_tensor_wrapper(const python::Object& wrapper, python::Readout& out);
  void read_storage_wrapper(const python::Object& wrapper, python::Readout& out);
  void read_tensor(Address impl, python::Readout& out);
  bool read_components(Address impl, python::Readout& out);
  std::optional<std::vector<int64_t>> read_shape(Address impl);
  void read_storage(Address owner, Address impl, python::Readout& out);
  uint64_t ipc_lender_in(Address context);
  python::Referent lender_in(Address context, python::Readout& out);

  python::HeapView& heap_;
  Memory& memory_;
  cpp::Rtti& rtti_;
  MetaReader read_meta_;
  LayoutChoice<WrapperLayout> wrappers_;
  LayoutChoice<TensorLayout> tensors_;
  LayoutChoice<StorageLayout> storages_;
  ClassId bare_tensor_;
  ClassId bare_storage_;
  Address no_deleter_{};
  std::vector<IpcMemory> borrowed_;
  uint64_t unreadable_ = 0;
  uint64_t opaque_ = 0;
};

}  // namespace unpin::torch
