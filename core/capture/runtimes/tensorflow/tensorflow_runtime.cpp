#include "capture/runtimes/tensorflow/tensorflow_runtime.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "base/text.h"
#include "capture/cpp/containers.h"
#include "capture/malloc/glibc.h"
#include "capture/runtimes/tensorflow/graphs.h"
#include "capture/runtimes/tensorflow/layout.h"
#include "capture/runtimes/xla/bfc_pools.h"

namespace unpin::tensorflow {
namespace {

using platform::kWord;
using python::HeapView;
using python::Object;
using python::PointerKind;
using python::Readout;
using python::Referent;

constexpr std::string_view kHandle = "N10tensorflow12TensorHandleE";
constexpr std::string_view kBuffer = "N10tensorflow12TensorBufferE";
constexpr std::string_view kVariable = "N10tensorflow3VarE";

// These structs are private to source files, so no header has them.
constexpr uint64_t kEagerHandle = 80;
constexpr uint64_t kCount = 8, kData = 16;
constexpr uint64_t kAllocator = 24, kElements = 32;  // Buffer<T>
constexpr uint64_t kRoot = 24;                       // SubBuffer<T>
constexpr uint64_t kManagedBytes = 24;               // TF_ManagedBuffer

// XlaTensorBuffer and PjRtTensorBuffer have their size where TF_ManagedBuffer has.
constexpr uint64_t kPjRtBuffer = 32;

constexpr Flags<LabelFlag> kOwnPart = Flags(LabelFlag::Hidden).set(LabelFlag::Part);

class TensorFlowRuntime final : public Runtime {
 public:
  explicit TensorFlowRuntime(const RuntimeContext& context)
      : heap_(context.heap),
        memory_(heap_.memory()),
        rtti_(context.rtti),
        version_(heap_, "tensorflow", "tensorflow"),
        handles_(layouts(), &Layout::handle, version_.release()),
        tensors_(layouts(), &Layout::tensor, version_.release()),
        resources_(layouts(), &Layout::resource, version_.release()) {
    python::Types& types = heap_.types();
    types.add_rule({.name = "tensorflow.python.framework.ops.EagerTensor",
                    .shape = Shape::Tensor,
                    .read = [this](HeapView&, const Object& tensor,
                                   Readout& out) { read_eager_tensor(tensor, out); },
                    .is_complete = false});
    add_graph_rules(types);
    buffer_class_ = types.add_native(
        "TensorBuffer", Shape::Storage,
        [this](HeapView&, const Object& buffer, Readout& out) { read_buffer(buffer, out); });
    variable_class_ = types.add_native(
        "Variable", Shape::Tensor, [this](HeapView&, const Object& variable, Readout& out) {
          read_tensor(variable.address + resources_.best().tensor, out);
        });
  }

  std::vector<SoughtClass> sought_classes() override {
    return {{kHandle, [this](Address handle, Readout& out) { merge_handle(handle, out); }},
            {kBuffer,
             [this](Address buffer, Readout& out) {
               out.add_object(object_at(buffer, kBuffer, buffer_class_));
             }},
            {kVariable, [this](Address variable, Readout& out) {
               out.add_object(object_at(variable, kVariable, variable_class_));
             }}};
  }

  void finish(python::Walker& walker) override {
    fold_graphs(walker);
    version_.record(walker.draft().process, layouts().front().release, layouts().back().release);
    version_.warn_of(walker.draft().process, unreadable_, "tensors", "their bytes are not counted");
    if (unknown_buffers_.empty()) return;
    walker.warn(
        fmt::format("Some of TensorFlow's buffers are of a kind that unpin does not know ({}); "
                    "their bytes are not counted.",
                    fmt::join(unknown_buffers_, ", ")));
  }

 private:
  Referent object_at(Address object, std::string_view base, ClassId type) {
    const auto count = memory_.get<uint32_t>(object + kCount);
    return rtti_.is_a(object, base) && count != 0 ? Referent::native(object, type, count)
                                                  : Referent();
  }

  Address buffer_in(Address tensor) { return memory_.pointer(tensor + tensors_.best().buffer); }

  void link_part(const Referent& part, std::string_view name, Readout& out) {
    if (part) out.link(part, heap_.label(LabelKind::Fixed, name, kOwnPart));
  }

  /// A TensorShape starts with 16 bytes: the dimensions in one of three forms, then the dtype,
  /// the rank and the form. Nothing unless they agree with the count of elements.
  std::optional<std::vector<int64_t>> shape_in(Address tensor) {
    constexpr uint64_t kRank = 14, kForm = 15, kMostShort = 6, kMostWide = 3;
    const View bytes = memory_.view(tensor, tensors_.best().size);
    const auto rank = bytes.get<uint8_t>(kRank);
    const auto form = bytes.get<uint8_t>(kForm);
    std::optional<std::vector<int64_t>> shape;
    if (form == 2) {
      const Address vector = bytes.pointer(0) + kWord;  // an absl::InlinedVector
      shape = cpp::dimensions_at(
          memory_, memory_.word(vector - kWord) % 2 == 1 ? memory_.pointer(vector) : vector, rank);
    } else if (form < 2 && rank <= (form == 0 ? kMostShort : kMostWide)) {
      shape.emplace();
      for (uint64_t axis = 0; axis < rank; ++axis)
        shape->push_back(form == 0 ? bytes.get<uint16_t>(2 * axis) : bytes.get<uint32_t>(4 * axis));
    }
    uint64_t elements = 1;
    for (const int64_t extent : shape.value_or(std::vector<int64_t>())) elements *= extent;
    return elements == bytes.word(tensors_.best().element_count) ? shape : std::nullopt;
  }

  void read_tensor(Address tensor, Readout& out) {
    constexpr uint64_t kDtype = 13;
    const Dtype dtype = dtype_of(memory_.get<uint8_t>(tensor + kDtype));
    const Address buffer = buffer_in(tensor);
    link_part(object_at(buffer, kBuffer, buffer_class_), "<buffer>", out);
    out.set_tensor({.storage = object_at(root_of(buffer), kBuffer, buffer_class_),
                    .dtype = heap_.string(dtype.name),
                    .element_bytes = dtype.bytes,
                    .shape = shape_in(tensor)});
  }

  /// Hands a handle's owners to its buffer, so that tensors can link straight to that. Returns
  /// the tensorflow::Tensor in it, or null if it has none, as when it is remote or not yet
  /// computed.
  Address merge_handle(Address handle, Readout& out) {
    const HandleLayout* layout = handles_.confirm([&](const HandleLayout& candidate) {
      return rtti_.is_a(buffer_in(handle + candidate.tensor), kBuffer) &&
             shape_in(handle + candidate.tensor);
    });
    const Address tensor = handle + handles_.best().tensor;
    if (layout == nullptr) {
      unreadable_ += uint64_t{buffer_in(tensor) != Address::Null};
      return shape_in(tensor) && buffer_in(tensor) == Address::Null ? tensor : Address::Null;
    }
    const Referent buffer = object_at(buffer_in(tensor), kBuffer, buffer_class_);
    if (!buffer || !merged_.insert(handle).second) return tensor;
    out.add_object(buffer);
    const uint32_t own = buffer_in(tensor + tensors_.best().size) == buffer_in(tensor) ? 2 : 1;
    out.change_owners(buffer.address, own, memory_.get<uint32_t>(handle + kCount));
    out.add_alias(handle, buffer.address);
    devices_.try_emplace(root_of(buffer_in(tensor)), memory_.pointer(handle + layout->device));
    // A variable's handle is on the host, and names the variable's device after that of its
    // operation.
    if (class_name(buffer.address).ends_with("ResourceHandle>")) {
      const Address variable =
          memory_.pointer(memory_.pointer(buffer.address + kData) + resources_.best().resource);
      devices_[root_of(buffer_in(variable + resources_.best().tensor))] =
          memory_.pointer(handle + layout->device + 2 * kWord);
    }
    return tensor;
  }

  void read_eager_tensor(const Object& eager, Readout& out) {
    const Address handle = eager.bytes.pointer(kEagerHandle);
    if (!rtti_.is_a(handle, kHandle)) {
      unreadable_ += uint64_t{handle != Address::Null};
    } else if (const Address tensor = merge_handle(handle, out); tensor != Address::Null) {
      read_tensor(tensor, out);
    }
  }

  const std::string& class_name(Address object) {
    std::string& name = class_names_[memory_.pointer(object)];
    const cpp::ClassInfo* type = name.empty() ? rtti_.class_of(object) : nullptr;
    if (type != nullptr) name = cpp::without_namespaces(type->name());
    return name;
  }

  Address root_of(Address buffer) {
    return class_name(buffer).starts_with("SubBuffer<") ? memory_.pointer(buffer + kRoot) : buffer;
  }

  /// A Device has its DeviceAttributes in it, whose strings lie where the release of protobuf puts
  /// them. The name has TensorFlow's own number for a GPU, and the description has CUDA's.
  std::string name_of(Address device) {
    constexpr uint64_t kProtobufTags = 3, kFirstString = 72, kLastString = 112;
    constexpr std::string_view kDescription = "device: ";
    bool is_gpu = false;
    for (uint64_t offset = kFirstString; offset <= kLastString; offset += kWord) {
      const std::string text = memory_.c_string(
          memory_.pointer(Address{memory_.word(device + offset) & ~kProtobufTags}));
      if (text == "CPU") return "cpu";
      is_gpu |= text == "GPU";
      if (is_gpu && text.starts_with(kDescription))
        return "cuda:" + printable(text.substr(0, text.find(',')).substr(kDescription.size()));
    }
    return std::string(xla::kUnnamedDevice);
  }

  /// The pool that the data is in has the last word on this, as for pinned memory.
  std::string device_of(Address buffer, Address data, uint64_t bytes) {
    if (memory_.is_mapped(data, bytes) ||
        class_name(memory_.pointer(buffer + kAllocator)) == "CPUAllocator")
      return "cpu";
    return name_of(devices_[buffer]);
  }

  void read_buffer(const Object& buffer, Readout& out) {
    if (const Address root = root_of(buffer.address); root != buffer.address) {
      link_part(object_at(root, kBuffer, buffer_class_), "<buffer>", out);
      return;
    }
    const std::string name = class_name(buffer.address);
    const Address data = memory_.pointer(buffer.address + kData);
    uint64_t bytes = 0;
    const uint64_t size = malloc::glibc::usable_size(memory_, buffer.address).value_or(0);
    if (name == "TF_ManagedBuffer" || name == "XlaTensorBuffer" || name == "PjRtTensorBuffer") {
      bytes = memory_.word(buffer.address + kManagedBytes);
      // JAX's reader would count that buffer again.
      if (name == "PjRtTensorBuffer") out.claim(memory_.pointer(buffer.address + kPjRtBuffer));
    } else if (name.starts_with("Buffer<")) {
      const uint64_t elements = memory_.word(buffer.address + kElements);
      bytes = elements * element_bytes(cpp::first_template_argument(name));
      if (name.ends_with("ResourceHandle>") && elements == 1) {
        read_resource_handle(data, out);
        return;
      }
    } else if (data != Address::Null && !name.ends_with("HostScalarTensorBuffer")) {
      unknown_buffers_.insert(printable(name));
    }
    if (bytes == 0 || data == Address::Null || !memory_.architecture().fits_address_space(bytes)) {
      // Variants, such as datasets and lists, and the memory of other runtimes.
      out.add_undecoded(buffer.address, size);
      return;
    }
    const python::BufferReading record{
        buffer.address, heap_.string(device_of(buffer.address, data, bytes)), bytes, data};
    constexpr uint64_t kDeleterArgument = 40, kOwnsMemory = 48;
    if (name == "TF_ManagedBuffer" && memory_.get<uint8_t>(buffer.address + kOwnsMemory) == 0) {
      out.add_loan(record);
      out.add_undecoded(buffer.address + kDeleterArgument, kWord);
    } else {
      out.add_buffer(record);
    }
  }

  void read_resource_handle(Address handle, Readout& out) {
    const Address field = handle + resources_.best().resource;
    const Referent variable = object_at(memory_.pointer(field), kVariable, variable_class_);
    link_part(variable, "<resource>", out);
    out.add_undecoded(handle, resources_.best().size,
                      variable ? PointerKind::MaybeBorrowed : PointerKind::Owning);
  }

  python::HeapView& heap_;
  Memory& memory_;
  cpp::Rtti& rtti_;
  Version version_;
  LayoutChoice<HandleLayout> handles_;
  LayoutChoice<TensorLayout> tensors_;
  LayoutChoice<ResourceLayout> resources_;
  ClassId buffer_class_;
  ClassId variable_class_;
  absl::flat_hash_map<Address, Address> devices_;          // by buffer
  absl::flat_hash_map<Address, std::string> class_names_;  // by vtable
  absl::flat_hash_set<Address> merged_;  // handles whose owners their buffers have taken over
  std::set<std::string> unknown_buffers_;
  uint64_t unreadable_ = 0;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context) {
  return std::make_unique<TensorFlowRuntime>(context);
}

}  // namespace unpin::tensorflow
