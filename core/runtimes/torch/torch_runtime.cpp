#include "runtimes/torch/torch_runtime.h"

#include <fmt/format.h>

#include <cstdlib>
#include <optional>

#include "base/text.h"
#include "graph/queries.h"
#include "native/rtti.h"
#include "python/naming.h"
#include "python/origins.h"
#include "runtimes/loans.h"
#include "runtimes/torch/layout.h"

namespace unpin::torch {
namespace {

using platform::kWord;
using python::Object;
using python::Walker;

class TorchRuntime final : public Runtime {
 public:
  explicit TorchRuntime(Walker& walker)
      : walker_(walker), memory_(walker.memory()), rtti_(memory_) {
    python::Types& types = walker.types();
    for (const std::string_view name : {"torch._C.TensorBase", "torch._C._TensorBase"}) {
      types.learn(
          {name, Shape::Tensor, [this](Walker&, const Object& o) { read_tensor_wrapper(o); }});
    }
    for (const std::string_view name : {"torch._C.StorageBase", "torch.StorageBase"}) {
      types.learn(
          {name, Shape::Storage, [this](Walker&, const Object& o) { read_storage_wrapper(o); }});
    }
    types.learn({"numpy.ndarray", Shape::Object, {}, {{48, "base"}}, 0, false});
    bare_tensor_ = types.add_native("Tensor", Shape::Tensor, [this](Walker&, const Object& o) {
      read_tensor(o.node, o.address);
    });
    bare_storage_ = types.add_native("Storage", Shape::Storage, [this](Walker&, const Object& o) {
      read_storage(o.node, o.address);
    });
  }

  void finish() override {
    Snapshot& draft = walker_.draft();
    if (python::find_module(draft, "torch._C") == NodeId::None) return;
    settle_loans(walker_, std::move(loans_));
    // A storage is read after the tensors that lead to it, so only now is it known to be a buffer.
    std::ranges::sort(draft.buffers, {}, &Buffer::node);
    for (Tensor& tensor : draft.tensors) {
      if (draft.buffer(tensor.storage) == nullptr) tensor.storage = NodeId::None;
    }
    mark_model_parts();
    state_version();
    warn_of(unreadable_, "did not match any known layout of torch; their bytes are not counted");
    warn_of(storageless_, "have no plain storage (sparse, for one); their bytes are not counted");
    warn_of(with_graph_, "have a grad_fn; what only their autograd graphs keep is not counted");
  }

 private:
  struct Wrapped {
    Address impl;
    WrapperLayout layout;
  };

  uint32_t strong_count(Address impl) { return memory_.get<uint32_t>(impl + kStrongCount); }

  // Through 2.9 the low bit says which of the two owns the other.
  Address wrapper_at(Address slot) { return Address{memory_.word(slot) & ~uint64_t{1}}; }

  std::optional<Wrapped> unwrap(Address wrapper, std::string_view impl_class) {
    for (const WrapperLayout& layout : kWrapperLayouts) {
      const Address impl = memory_.pointer(wrapper + layout.impl);
      if (rtti_.is_a(impl, impl_class)) return Wrapped{impl, layout};
    }
    return std::nullopt;
  }

  void add_native_owners(NodeId node, const Wrapped& wrapped) {
    const int64_t strong = strong_count(wrapped.impl);
    const int64_t bookkeeping = wrapped.layout.mutual && strong > 1 ? 2 : 1;
    uint32_t& owners = walker_.draft().owners[node];
    owners = static_cast<uint32_t>(std::max<int64_t>(owners + strong - bookkeeping, 0));
  }

  /// The node of a C++ object: its wrapper's when it has one.
  NodeId node_of(Address impl, uint64_t wrapper_slot, std::string_view impl_class, ClassId bare) {
    const Address wrapper = wrapper_at(impl + wrapper_slot);
    const std::optional<Wrapped> wrapped = unwrap(wrapper, impl_class);
    const NodeId node = wrapped && wrapped->impl == impl ? walker_.node_at(wrapper) : NodeId::None;
    return node != NodeId::None ? node : walker_.native_node_at(impl, bare, strong_count(impl));
  }

  void read_tensor_wrapper(const Object& wrapper) {
    const std::optional<Wrapped> wrapped = unwrap(wrapper.address, kTensorImpl);
    for (const TensorLayout& layout : kTensorLayouts) {
      if (!wrapped || wrapper_at(wrapped->impl + layout.wrapper) != wrapper.address) continue;
      layout_ = &layout;
      add_native_owners(wrapper.node, *wrapped);
      const auto link_hooks = [&](uint64_t position, std::string_view name) {
        walker_.link(wrapper.bytes.pointer(wrapped->layout.impl + position * kWord),
                     walker_.builder().label(LabelKind::Attribute, name));
      };
      link_hooks(1, "_backward_hooks");
      link_hooks(2, "_post_accumulate_grad_hooks");
      read_tensor(wrapper.node, wrapped->impl);
      return;
    }
    // A wrapper that is being made or destroyed has no tensor; that is not a strange layout.
    const auto is_empty = [&](const WrapperLayout& layout) {
      return wrapper.bytes.word(layout.impl) == 0;
    };
    if (!std::ranges::all_of(kWrapperLayouts, is_empty)) ++unreadable_;
  }

  void read_storage_wrapper(const Object& wrapper) {
    const std::optional<Wrapped> wrapped = unwrap(wrapper.address, kStorageImpl);
    if (!wrapped) return;
    const NodeId storage = node_of(wrapped->impl, kStorageWrapper, kStorageImpl, bare_storage_);
    if (storage == wrapper.node) {
      add_native_owners(storage, *wrapped);
      read_storage(storage, wrapped->impl);
    } else {
      link_native(storage, "<storage>", LabelKind::Fixed);
    }
  }

  void link_native(NodeId target, std::string_view name, LabelKind kind) {
    walker_.builder().add_edge(
        target, walker_.builder().label(kind, name, Flags(LabelFlag::Hidden).set(LabelFlag::Part)));
  }

  std::optional<std::vector<int64_t>> read_shape(Address impl) {
    constexpr uint64_t kHighestRank = 64;
    const uint64_t rank = memory_.word(impl + layout_->rank);
    if (rank > kHighestRank) return std::nullopt;
    const Address sizes =
        rank <= kInlineSizes ? impl + layout_->sizes : memory_.pointer(impl + layout_->sizes);
    std::vector<int64_t> shape;
    uint64_t elements = 1;
    for (uint64_t axis = 0; axis < rank; ++axis) {
      shape.push_back(memory_.get<int64_t>(sizes + axis * kWord));
      elements *= static_cast<uint64_t>(shape.back());
    }
    if (elements != memory_.word(impl + layout_->element_count)) return std::nullopt;
    return shape;
  }

  void read_tensor(NodeId node, Address impl) {
    const Dtype dtype = dtype_of(memory_.get<uint16_t>(impl + layout_->dtype));
    Tensor tensor{
        .node = node, .dtype = walker_.builder().string(dtype.name), .element_bytes = dtype.bytes};
    const Address storage = memory_.pointer(impl + kTensorStorage);
    if (rtti_.is_a(storage, kStorageImpl)) {
      tensor.storage = node_of(storage, kStorageWrapper, kStorageImpl, bare_storage_);
      link_native(tensor.storage, "<storage>", LabelKind::Fixed);
    } else {
      ++(storage == Address::Null ? storageless_ : unreadable_);
    }
    const std::optional<std::vector<int64_t>> shape = read_shape(impl);
    walker_.builder().add_tensor(tensor, shape ? std::optional(std::span(*shape)) : std::nullopt);
    read_autograd(memory_.pointer(impl + kTensorAutogradMeta), storage);
  }

  /// The tensor that an at::Tensor field holds; null if it holds none, or is no such field.
  Address tensor_at(Address field) {
    const Address impl = memory_.pointer(field);
    return rtti_.is_a(impl, kTensorImpl) && strong_count(impl) != 0 ? impl : Address::Null;
  }

  void read_autograd(Address meta, Address storage) {
    if (!rtti_.is_a(meta, kAutogradMeta)) return;
    const auto link_tensor = [&](Address impl, std::string_view name, LabelKind kind) {
      link_native(node_of(impl, layout_->wrapper, kTensorImpl, bare_tensor_), name, kind);
    };
    for (const uint64_t offset : kGradOffsets) {
      // Even an unset grad points at a TensorImpl, the undefined one, which gives the offset away.
      if (!rtti_.is_a(memory_.pointer(meta + offset), kTensorImpl)) continue;
      if (const Address grad = tensor_at(meta + offset); grad != Address::Null) {
        link_tensor(grad, "grad", LabelKind::Attribute);
      }
      with_graph_ += uint64_t{rtti_.is_a(memory_.pointer(meta + offset + kGradFnAfterGrad), kNode)};
      break;
    }
    if (!rtti_.is_a(meta, kViewMeta)) return;
    for (const uint64_t offset : kViewBaseOffsets) {
      const Address base = tensor_at(meta + offset);
      if (base == Address::Null || memory_.pointer(base + kTensorStorage) != storage) continue;
      link_tensor(base, "_base", LabelKind::Fixed);
      break;
    }
  }

  void read_storage(NodeId node, Address impl) {
    const View bytes = memory_.view(impl, kStorageWrapper);
    const std::string device =
        device_name(bytes.get<uint8_t>(kStorageDeviceType), bytes.get<int8_t>(kStorageDeviceIndex));
    const Address data = bytes.pointer(kStorageData);
    const uint64_t size = bytes.word(kStorageBytes);
    if (device.empty() || data == Address::Null || size == 0 ||
        bytes.get<uint8_t>(kStorageIsSymbolic) != 0)
      return;
    if (size >> platform::kAddressBits != 0) {
      ++unreadable_;
      return;
    }
    const Buffer buffer{node, walker_.builder().string(device), size, data};
    const Address context = bytes.pointer(kStorageContext);
    if (context == data || is_own_allocation(bytes, context)) {
      walker_.draft().buffers.push_back(buffer);
      return;
    }
    loans_.push_back({buffer, lender_in(context)});
    if (loans_.back().lender != NodeId::None)
      link_native(loans_.back().lender, "<lender>", LabelKind::Fixed);
  }

  /// Pinned and shared memory have a context too. A slice names its parent's allocator.
  bool is_own_allocation(const View& storage, Address context) {
    const auto is_allocator = [&](uint64_t offset) {
      return rtti_.is_a(storage.pointer(offset), kAllocator);
    };
    return !rtti_.is_a(context, kStorageImpl) &&
           (std::ranges::any_of(kStorageAllocatorOffsets, is_allocator) ||
            rtti_.is_a(context, kMappedFile));
  }

  /// A slice of a storage keeps that storage; from_numpy and frombuffer keep the Python object.
  NodeId lender_in(Address context) {
    if (rtti_.is_a(context, kStorageImpl))
      return node_of(context, kStorageWrapper, kStorageImpl, bare_storage_);
    for (const uint64_t offset : kLenderOffsets) {
      if (const NodeId lender = walker_.guess_node_at(memory_.pointer(context + offset));
          lender != NodeId::None)
        return lender;
    }
    return NodeId::None;
  }

  /// Users write `model.head.weight`, and a model's or an optimizer's own tensors are no leak.
  void mark_model_parts() {
    Snapshot& draft = walker_.draft();
    const Instances modules(draft, {{"torch.nn.modules.module", "Module"}});
    const Instances optimizers(draft, {{"torch.optim.optimizer", "Optimizer"}});
    const auto for_each_edge = [&](NodeId node, std::initializer_list<std::string_view> names,
                                   auto change) {
      for (const std::string_view name : names) {
        if (const EdgeId edge = draft.edge_named(node, name); edge != EdgeId::None)
          change(edge, name);
      }
    };
    for (const NodeId node : draft.nodes()) {
      if (modules.contains(node)) {
        for_each_edge(
            node, {"_modules", "_parameters", "_buffers"}, [&](EdgeId edge, std::string_view) {
              python::fold_namespace(walker_, node, edge, LabelKind::Attribute, LabelFlag::Part);
            });
      } else if (optimizers.contains(node)) {
        for_each_edge(node, {"state", "param_groups"}, [&](EdgeId edge, std::string_view name) {
          draft.label_of[edge] =
              walker_.builder().label(LabelKind::Attribute, name, LabelFlag::Part);
        });
      }
    }
  }

  void state_version() {
    Snapshot& draft = walker_.draft();
    const NodeId stated = draft.follow(python::find_module(draft, "torch.version"), "__version__");
    const std::string version =
        stated == NodeId::None ? "" : printable(walker_.values().string(draft.address[stated], 40));
    draft.process.runtimes.push_back(version.empty() ? "torch" : "torch " + version);
    const uint64_t minor = version.starts_with("2.") ? std::strtoull(&version[2], nullptr, 10) : 0;
    if (minor < kOldestMinor || minor > kNewestMinor) {
      walker_.warn(fmt::format(
          "{} is outside the measured range, 2.{} to 2.{}; only what could be checked was read.",
          draft.process.runtimes.back(), kOldestMinor, kNewestMinor));
    }
  }

  void warn_of(uint64_t tensors, std::string_view what) {
    if (tensors != 0)
      walker_.warn(fmt::format("Some tensors ({}) {}.", format_count(tensors), what));
  }

  Walker& walker_;
  Memory& memory_;
  native::Rtti rtti_;
  const TensorLayout* layout_ = nullptr;  // set by the first wrapper, before any bare tensor is met
  ClassId bare_tensor_;
  ClassId bare_storage_;
  std::vector<Loan> loans_;
  uint64_t unreadable_ = 0;
  uint64_t storageless_ = 0;
  uint64_t with_graph_ = 0;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(Walker& walker) {
  return std::make_unique<TorchRuntime>(walker);
}

}  // namespace unpin::torch
