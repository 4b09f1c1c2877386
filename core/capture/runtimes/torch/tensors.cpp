#include "capture/runtimes/torch/tensors.h"

#include <array>

#include "capture/cpp/containers.h"
#include "capture/malloc/glibc.h"

namespace unpin::torch {
namespace {

using platform::kWord;
using python::Lead;
using python::Object;
using python::Walker;

constexpr std::string_view kAllocator = "N3c109AllocatorE";
constexpr std::string_view kMappedFile = "N2at12MapAllocatorE";
constexpr Flags<LabelFlag> kOwnPart = Flags(LabelFlag::Hidden).set(LabelFlag::Part);

/// A subclass of TensorImpl that is made of other tensors, with their names in the fields' order.
struct Composite {
  std::string_view type;
  std::array<std::string_view, 3> components;
};

constexpr auto kComposites = std::to_array<Composite>({
    {"N2at16SparseTensorImplE", {"_indices()", "_values()"}},
    {"N2at19SparseCsrTensorImplE", {"crow_indices()", "col_indices()", "values()"}},
    {"N2at6native16NestedTensorImplE",
     {"_nested_tensor_size()", "_nested_tensor_strides()", "_nested_tensor_storage_offsets()"}},
    {"N2at9functorch17BatchedTensorImplE", {"<unbatched>"}},
    {"N2at9functorch13TensorWrapperE", {"<unwrapped>"}},
    {"N2at23FunctionalTensorWrapperE", {"<unwrapped>"}},
});

}  // namespace

void link_native(Walker& walker, NodeId target, std::string_view name, Flags<LabelFlag> flags,
                 LabelKind kind) {
  if (target != NodeId::None)
    walker.builder().add_edge(target, walker.builder().label(kind, name, flags));
}

void merge_with_wrapper(Walker& walker, NodeId wrapper, Address object, uint32_t strong,
                        bool mutual) {
  const int64_t bookkeeping = mutual && strong > 1 ? 2 : 1;
  uint32_t& owners = walker.draft().owners[wrapper];
  owners = static_cast<uint32_t>(std::max<int64_t>(int64_t{owners} + strong - bookkeeping, 0));
  walker.alias(object, wrapper);
}

Tensors::Tensors(Workbench& bench, const Version& version, MetaReader read_meta)
    : bench_(bench),
      walker_(bench.walker),
      memory_(walker_.memory()),
      rtti_(bench.rtti),
      read_meta_(std::move(read_meta)),
      wrappers_(layouts(), &Layout::wrapper, version.release()),
      tensors_(layouts(), &Layout::tensor, version.release()),
      storages_(layouts(), &Layout::storage, version.release()) {
  python::Types& types = walker_.types();
  for (const std::string_view name : {"torch._C.TensorBase", "torch._C._TensorBase"})
    types.learn(
        {name, Shape::Tensor, [this](Walker&, const Object& o) { read_tensor_wrapper(o); }});
  for (const std::string_view name : {"torch._C.StorageBase", "torch.StorageBase"})
    types.learn(
        {name, Shape::Storage, [this](Walker&, const Object& o) { read_storage_wrapper(o); }});
  bare_tensor_ = types.add_native("Tensor", Shape::Tensor, [this](Walker&, const Object& o) {
    read_tensor(o.node, o.address);
  });
  bare_storage_ = types.add_native("Storage", Shape::Storage, [this](Walker&, const Object& o) {
    read_storage(o.node, o.address);
  });
}

// Through 2.9 the low bit says which of the two owns the other.
Address Tensors::wrapper_in(Address slot) { return Address{memory_.word(slot) & ~uint64_t{1}}; }

Address Tensors::unwrap(Address wrapper, std::string_view impl_class) {
  const WrapperLayout* layout = wrappers_.confirm([&](const WrapperLayout& candidate) {
    return rtti_.is_a(walker_.values().field(wrapper, candidate.impl), impl_class);
  });
  return layout == nullptr ? Address::Null : walker_.values().field(wrapper, layout->impl);
}

/// The node of a C++ object: its wrapper's when it has one.
NodeId Tensors::node_of(Address impl, uint64_t wrapper_slot, std::string_view impl_class,
                        ClassId bare) {
  // The undefined tensor, which every empty field points at, has no owners.
  if (!rtti_.is_a(impl, impl_class) || strong_count(impl) == 0) return NodeId::None;
  const Address wrapper = wrapper_in(impl + wrapper_slot);
  const bool is_wrapped = wrapper != Address::Null && unwrap(wrapper, impl_class) == impl;
  const NodeId node = is_wrapped ? walker_.node_at(wrapper) : NodeId::None;
  return node != NodeId::None ? node : walker_.native_node_at(impl, bare, strong_count(impl));
}

NodeId Tensors::tensor_at(Address impl) {
  return node_of(impl, tensors_.best().wrapper, kTensorImpl, bare_tensor_);
}

NodeId Tensors::storage_at(Address impl) {
  return node_of(impl, storages_.best().wrapper, kStorageImpl, bare_storage_);
}

void Tensors::read_tensor_wrapper(const Object& wrapper) {
  const Address impl = unwrap(wrapper.address, kTensorImpl);
  const auto leads_back = [&](const TensorLayout& layout) {
    return wrapper_in(impl + layout.wrapper) == wrapper.address;
  };
  const WrapperLayout& layout = wrappers_.best();
  if (impl == Address::Null || tensors_.confirm(leads_back) == nullptr) {
    // A wrapper that is being made or destroyed has no tensor; that is not a strange layout.
    unreadable_ += uint64_t{impl == Address::Null ? wrapper.bytes.word(layout.impl) != 0
                                                  : !tensors_.is_confirmed()};
    walker_.add_lead(wrapper.body + python::abi::kObjectHeader, 4 * kWord);
    return;
  }
  merge_with_wrapper(walker_, wrapper.node, impl, strong_count(impl), layout.mutual);
  const auto link_hooks = [&](uint64_t position, std::string_view name) {
    walker_.link(wrapper.bytes.pointer(layout.impl + position * kWord),
                 walker_.builder().label(LabelKind::Attribute, name));
  };
  link_hooks(1, "_backward_hooks");
  link_hooks(2, "_post_accumulate_grad_hooks");
  read_tensor(wrapper.node, impl);
}

void Tensors::read_storage_wrapper(const Object& wrapper) {
  const Address impl = unwrap(wrapper.address, kStorageImpl);
  const NodeId storage = storage_at(impl);
  if (storage == wrapper.node) {
    merge_with_wrapper(walker_, storage, impl, strong_count(impl), wrappers_.best().mutual);
    read_storage(storage, impl);
  } else {
    link_native(walker_, storage, "<storage>", kOwnPart);
  }
}

std::optional<std::vector<int64_t>> Tensors::read_shape(Address impl) {
  constexpr uint64_t kInlineSizes = 5;
  const TensorLayout& layout = tensors_.best();
  const uint64_t rank = memory_.word(impl + layout.rank);
  auto shape = cpp::dimensions_at(
      memory_, rank <= kInlineSizes ? impl + layout.sizes : memory_.pointer(impl + layout.sizes),
      rank);
  uint64_t elements = 1;
  for (const int64_t extent : shape.value_or(std::vector<int64_t>())) elements *= extent;
  return elements == memory_.word(impl + layout.element_count) ? shape : std::nullopt;
}

bool Tensors::read_components(Address impl) {
  constexpr uint64_t kFurthest = 64;
  const cpp::ClassInfo* type = rtti_.class_of(impl);
  if (type == nullptr) return false;
  const auto* composite = std::ranges::find_if(
      kComposites, [&](const Composite& each) { return type->is_a(each.type); });
  if (composite == kComposites.end()) return false;
  // A subclass's first field may sit in the padding of its base.
  Address field = impl + tensors_.best().size - kWord;
  const Address end = field + kFurthest;
  for (const std::string_view name : composite->components) {
    if (name.empty()) break;
    while (field < end && !rtti_.is_a(memory_.pointer(field), kTensorImpl)) field = field + kWord;
    if (field < end) link_native(walker_, tensor_at(memory_.pointer(field)), name, kOwnPart);
    field = field + kWord;
  }
  return true;
}

void Tensors::read_tensor(NodeId node, Address impl) {
  const TensorLayout& layout = tensors_.best();
  const Dtype dtype = dtype_of(memory_.get<uint16_t>(impl + layout.dtype));
  const Address storage = memory_.pointer(impl + layout.storage);
  const Tensor tensor{.node = node,
                      .storage = storage_at(storage),
                      .dtype = walker_.builder().string(dtype.name),
                      .element_bytes = dtype.bytes};
  link_native(walker_, tensor.storage, "<storage>", kOwnPart);
  unreadable_ += uint64_t{storage != Address::Null && !rtti_.is_a(storage, kStorageImpl)};
  const cpp::ClassInfo* type = rtti_.class_of(impl);
  opaque_ +=
      uint64_t{type != nullptr && type->lineage.front().starts_with("N2at16OpaqueTensorImpl")};
  const bool is_composite = read_components(impl);
  const auto shape =
      is_composite && tensor.storage != NodeId::None ? std::nullopt : read_shape(impl);
  walker_.builder().add_tensor(tensor, shape ? std::optional(std::span(*shape)) : std::nullopt);
  read_meta_(impl, memory_.pointer(impl + layout.meta));
  walker_.add_lead(impl, malloc::glibc::usable_size(memory_, impl).value_or(layout.size),
                   Lead::Trust::MayBorrow);
}

void Tensors::read_storage(NodeId node, Address impl) {
  const StorageLayout* layout = storages_.confirm([&](const StorageLayout& candidate) {
    const Address allocator = memory_.pointer(impl + candidate.allocator);
    const auto is_symbolic = memory_.get<uint8_t>(impl + candidate.is_symbolic);
    return (allocator == Address::Null || rtti_.is_a(allocator, kAllocator)) && is_symbolic <= 1 &&
           (is_symbolic == 1 ||
            memory_.architecture().fits_address_space(memory_.word(impl + candidate.bytes)));
  });
  if (layout == nullptr) {
    ++unreadable_;
    return;
  }
  const View bytes = memory_.view(impl, layout->wrapper);
  const std::string device =
      device_name(bytes.get<uint8_t>(layout->device), bytes.get<int8_t>(layout->device + 1));
  const Address data = bytes.pointer(layout->data);
  const uint64_t size = bytes.word(layout->bytes);
  if (device.empty() || data == Address::Null || size == 0 ||
      bytes.get<uint8_t>(layout->is_symbolic) != 0)
    return;
  const Buffer buffer{node, walker_.builder().string(device), size, data};
  // Pinned and shared memory have a context too. A slice names its parent's allocator.
  const Address context = bytes.pointer(layout->context);
  if (context == data ||
      (!rtti_.is_a(context, kStorageImpl) &&
       (bytes.word(layout->allocator) != 0 || rtti_.is_a(context, kMappedFile)))) {
    walker_.draft().buffers.push_back(buffer);
    return;
  }
  const NodeId lender = lender_in(context);
  bench_.loans.push_back({buffer, lender});
  link_native(walker_, lender, "<lender>", kOwnPart);
  if (lender == NodeId::None) walker_.add_lead(impl + layout->context, kWord);
}

/// A slice of a storage keeps that storage; from_numpy and frombuffer keep the Python object.
NodeId Tensors::lender_in(Address context) {
  if (rtti_.is_a(context, kStorageImpl)) return storage_at(context);
  // It is the first capture of from_blob's std::function, after or before the data pointer.
  for (const uint64_t offset : {kWord, uint64_t{0}}) {
    const NodeId lender = walker_.guess_node_at(memory_.pointer(context + offset));
    if (lender == NodeId::None) continue;
    walker_.claim(context);
    return lender;
  }
  return NodeId::None;
}

}  // namespace unpin::torch
