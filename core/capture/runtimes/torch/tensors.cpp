#include "capture/runtimes/torch/tensors.h"

#include <array>

#include "base/text.h"
#include "capture/cpp/containers.h"
#include "capture/gpu/loaded.h"
#include "capture/malloc/glibc.h"

namespace unpin::torch {
namespace {

using platform::kWord;
using python::HeapView;
using python::Object;
using python::PointerKind;
using python::Readout;
using python::Referent;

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

void link_native(HeapView& heap, Readout& out, const Referent& target, std::string_view name,
                 Flags<LabelFlag> flags, LabelKind kind) {
  if (target) out.link(target, heap.label(kind, name, flags));
}

void merge_with_wrapper(Readout& out, Address wrapper, Address object, uint32_t strong,
                        bool mutual) {
  // One of the two always holds the other. Under mutual ownership, while the C++ object has other
  // owners, both do.
  out.change_owners(wrapper, 1, strong - uint32_t{mutual && strong > 1});
  out.add_alias(object, wrapper);
}

Tensors::Tensors(const RuntimeContext& context, const Version& version, MetaReader read_meta)
    : heap_(context.heap),
      memory_(heap_.memory()),
      rtti_(context.rtti),
      read_meta_(std::move(read_meta)),
      wrappers_(layouts(), &Layout::wrapper, version.release()),
      tensors_(layouts(), &Layout::tensor, version.release()),
      storages_(layouts(), &Layout::storage, version.release()) {
  if (const auto c10 = gpu::find_library(memory_, "libc10.so"))
    no_deleter_ = c10->image.find_symbol("_ZN3c106detail13deleteNothingEPv");
  python::Types& types = heap_.types();
  for (const std::string_view name : {"torch._C.TensorBase", "torch._C._TensorBase"})
    types.add_rule({name, Shape::Tensor, [this](HeapView&, const Object& o, Readout& out) {
                      read_tensor_wrapper(o, out);
                    }});
  for (const std::string_view name : {"torch._C.StorageBase", "torch.StorageBase"})
    types.add_rule({name, Shape::Storage, [this](HeapView&, const Object& o, Readout& out) {
                      read_storage_wrapper(o, out);
                    }});
  bare_tensor_ = types.add_native(
      "Tensor", Shape::Tensor,
      [this](HeapView&, const Object& o, Readout& out) { read_tensor(o.address, out); });
  bare_storage_ =
      types.add_native("Storage", Shape::Storage, [this](HeapView&, const Object& o, Readout& out) {
        read_storage(o.address, o.address, out);
      });
}

// Through 2.9 the low bit says which of the two owns the other.
Address Tensors::wrapper_in(Address slot) { return Address{memory_.word(slot) & ~uint64_t{1}}; }

Address Tensors::unwrap(Address wrapper, std::string_view impl_class) {
  const WrapperLayout* layout = wrappers_.confirm([&](const WrapperLayout& candidate) {
    return rtti_.is_a(heap_.values().field(wrapper, candidate.impl), impl_class);
  });
  return layout == nullptr ? Address::Null : heap_.values().field(wrapper, layout->impl);
}

/// What stands for a C++ object in the graph: its wrapper when it has one, and otherwise itself.
Referent Tensors::referent_of(Address impl, uint64_t wrapper_slot, std::string_view impl_class,
                              ClassId bare) {
  // The undefined tensor, which every empty field points at, has no owners.
  if (!rtti_.is_a(impl, impl_class) || strong_count(impl) == 0) return {};
  const Address wrapper = wrapper_in(impl + wrapper_slot);
  const bool is_wrapped = wrapper != Address::Null && unwrap(wrapper, impl_class) == impl;
  if (is_wrapped && heap_.is_object(wrapper)) return Referent::python(wrapper);
  return Referent::native(impl, bare, strong_count(impl));
}

Referent Tensors::tensor_at(Address impl) {
  return referent_of(impl, tensors_.best().wrapper, kTensorImpl, bare_tensor_);
}

Referent Tensors::storage_at(Address impl) {
  return referent_of(impl, storages_.best().wrapper, kStorageImpl, bare_storage_);
}

void Tensors::read_tensor_wrapper(const Object& wrapper, Readout& out) {
  const Address impl = unwrap(wrapper.address, kTensorImpl);
  const auto leads_back = [&](const TensorLayout& layout) {
    return wrapper_in(impl + layout.wrapper) == wrapper.address;
  };
  const WrapperLayout& layout = wrappers_.best();
  if (impl == Address::Null || tensors_.confirm(leads_back) == nullptr) {
    // A wrapper that is being made or destroyed has no tensor; that is not a strange layout.
    unreadable_ += uint64_t{impl == Address::Null ? wrapper.bytes.word(layout.impl) != 0
                                                  : !tensors_.is_confirmed()};
    out.add_undecoded(wrapper.body + python::abi::kObjectHeader, 4 * kWord);
    return;
  }
  merge_with_wrapper(out, wrapper.address, impl, strong_count(impl), layout.mutual);
  const auto link_hooks = [&](uint64_t position, std::string_view name) {
    out.link(wrapper.bytes.pointer(layout.impl + position * kWord),
             heap_.label(LabelKind::Attribute, name));
  };
  link_hooks(1, "_backward_hooks");
  link_hooks(2, "_post_accumulate_grad_hooks");
  read_tensor(impl, out);
}

void Tensors::read_storage_wrapper(const Object& wrapper, Readout& out) {
  const Address impl = unwrap(wrapper.address, kStorageImpl);
  const Referent storage = storage_at(impl);
  if (storage.address == wrapper.address) {
    merge_with_wrapper(out, wrapper.address, impl, strong_count(impl), wrappers_.best().mutual);
    read_storage(wrapper.address, impl, out);
  } else {
    link_native(heap_, out, storage, "<storage>", kOwnPart);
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

bool Tensors::read_components(Address impl, Readout& out) {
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
    if (field < end) link_native(heap_, out, tensor_at(memory_.pointer(field)), name, kOwnPart);
    field = field + kWord;
  }
  return true;
}

void Tensors::read_tensor(Address impl, Readout& out) {
  const TensorLayout& layout = tensors_.best();
  const Dtype dtype = dtype_of(memory_.get<uint16_t>(impl + layout.dtype));
  const Address storage = memory_.pointer(impl + layout.storage);
  python::TensorReading tensor{.storage = storage_at(storage),
                               .dtype = heap_.string(dtype.name),
                               .element_bytes = dtype.bytes};
  link_native(heap_, out, tensor.storage, "<storage>", kOwnPart);
  unreadable_ += uint64_t{storage != Address::Null && !rtti_.is_a(storage, kStorageImpl)};
  const cpp::ClassInfo* type = rtti_.class_of(impl);
  opaque_ +=
      uint64_t{type != nullptr && type->lineage.front().starts_with("N2at16OpaqueTensorImpl")};
  const bool is_composite = read_components(impl, out);
  if (!is_composite || !tensor.storage) tensor.shape = read_shape(impl);
  out.set_tensor(std::move(tensor));
  read_meta_(impl, memory_.pointer(impl + layout.meta), out);
  out.add_undecoded(impl, malloc::glibc::usable_size(memory_, impl).value_or(layout.size),
                    PointerKind::MaybeBorrowed);
}

void Tensors::read_storage(Address owner, Address impl, Readout& out) {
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
  const python::BufferReading buffer{owner, heap_.string(device), size, data};
  // Pinned and shared memory have a context too. A slice names its parent's allocator.
  const Address context = bytes.pointer(layout->context);
  // CUDA graphs leave storages like this, over memory that is their pool's or another storage's.
  if (device != "cpu" && bytes.pointer(layout->data + kWord) == no_deleter_) {
    out.add_loan(buffer);
    return;
  }
  if (const uint64_t lender = device == "cpu" || context == data ? 0 : ipc_lender_in(context)) {
    borrowed_.push_back({.device = device, .lender = lender, .bytes = size});
    out.add_loan(buffer);
    return;
  }
  if (context == data ||
      (!rtti_.is_a(context, kStorageImpl) &&
       (bytes.word(layout->allocator) != 0 || rtti_.is_a(context, kMappedFile)))) {
    out.add_buffer(buffer);
    return;
  }
  const Referent lender = lender_in(context, out);
  out.add_loan(buffer, lender.address);
  link_native(heap_, out, lender, "<lender>", kOwnPart);
  if (!lender) out.add_undecoded(impl + layout->context, kWord);
}

/// A storage from another process starts its context with the name of the file that counts its
/// users, "/torch_PID_RANDOM_NUMBER". 0 for any other context.
uint64_t Tensors::ipc_lender_in(Address context) {
  constexpr std::string_view kPrefix = "/torch_";
  const std::string name = memory_.c_string(memory_.pointer(context));
  if (!name.starts_with(kPrefix)) return 0;
  return parse_number(name.substr(0, name.find('_', kPrefix.size())).substr(kPrefix.size()))
      .value_or(0);
}

/// A slice of a storage keeps that storage; from_numpy and frombuffer keep the Python object.
Referent Tensors::lender_in(Address context, Readout& out) {
  if (rtti_.is_a(context, kStorageImpl)) return storage_at(context);
  // It is the first capture of from_blob's std::function, after or before the data pointer.
  for (const uint64_t offset : {kWord, uint64_t{0}}) {
    const Address lender = memory_.pointer(context + offset);
    if (!heap_.is_object(lender)) continue;
    out.claim(context);
    return Referent::guess(lender);
  }
  return {};
}

}  // namespace unpin::torch
