#include "capture/runtimes/numpy/numpy_runtime.h"

#include "capture/cpp/containers.h"
#include "capture/python/walker.h"
#include "capture/runtimes/numpy/dtype.h"
#include "capture/runtimes/release.h"

namespace unpin::numpy {
namespace {

using platform::kWord;
using python::HeapView;
using python::Object;
using python::PointerKind;
using python::Readout;
using python::Referent;

// PyArrayObject is part of NumPy's stable ABI.
constexpr uint64_t kData = 16, kRank = 24, kExtents = 32, kStrides = 40, kBase = 48, kDtype = 56;
constexpr uint64_t kFlags = 64, kAllocator = 88;
constexpr uint32_t kOwnsData = 4;

class NumpyRuntime final : public Runtime {
 public:
  explicit NumpyRuntime(const RuntimeContext& context)
      : heap_(context.heap), memory_(heap_.memory()), dtypes_(heap_.values()) {
    heap_.types().add_rule(
        {"numpy.ndarray",
         Shape::Tensor,
         [this](HeapView&, const Object& array, Readout& out) { read_array(array, out); },
         {{kDtype, "dtype"}, {kAllocator, "<allocator>"}}});
  }

  void finish(python::Walker& walker) override {
    constexpr uint64_t kWorthAWarning = 4096;
    if (text_slots_ >= kWorthAWarning)
      walker.warn("The long strings in NumPy's StringDType arrays are not counted.");
    Version(heap_, "numpy", "numpy")
        .warn_of(walker.draft().process, unreadable_, "arrays", "their bytes are not counted");
  }

 private:
  void read_array(const Object& array, Readout& out) {
    const Address base = array.bytes.pointer(kBase);
    out.link(base,
             heap_.label(LabelKind::Fixed, "base", Flags(LabelFlag::Hidden).set(LabelFlag::Part)));
    const Address data = array.bytes.pointer(kData);
    if (data == Address::Null) return;  // it is still being made
    const Dtype* dtype = dtypes_.at(array.bytes.pointer(kDtype));
    auto shape = cpp::dimensions_at(memory_, array.bytes.pointer(kExtents),
                                    array.bytes.get<uint32_t>(kRank));
    if (dtype == nullptr || !shape) {
      ++unreadable_;
      return;
    }
    const AddressRange extent = extent_of(array, *shape, dtype->bytes);
    out.set_tensor({.storage = Referent::python(array.address),
                    .dtype = heap_.string(dtype->name),
                    .element_bytes = dtype->bytes,
                    .shape = std::move(shape)});
    // Shared and file mappings, as of a memmap, are not the process's own memory.
    if (extent.size() == 0 || !memory_.is_mapped(extent.start, extent.size())) return;
    const python::BufferReading buffer{array.address, heap_.string("cpu"), extent.size(),
                                       extent.start};
    if ((array.bytes.get<uint32_t>(kFlags) & kOwnsData) == 0) {
      out.add_loan(buffer, base);
      return;
    }
    out.add_buffer(buffer);
    if (dtype->holds_objects) read_objects(extent, *dtype, out);
    // Some extensions keep their handles in a small array of integers.
    constexpr uint64_t kSmallArray = 4096;
    if (dtype->name.ends_with("int64") && extent.size() <= kSmallArray)
      out.add_undecoded(extent.start, extent.size(), PointerKind::MaybeBorrowed);
    if (dtype->is_indirect && !dtype->holds_objects) text_slots_ += extent.size();
  }

  /// From the first to the last byte that the array can reach.
  AddressRange extent_of(const Object& array, std::span<const int64_t> shape, uint64_t item_size) {
    AddressRange extent{array.bytes.pointer(kData), array.bytes.pointer(kData) + item_size};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 0) return {};
      const auto stride = memory_.get<int64_t>(array.bytes.pointer(kStrides) + axis * kWord);
      Address& end = stride < 0 ? extent.start : extent.end;
      end = end + static_cast<uint64_t>(stride) * static_cast<uint64_t>(shape[axis] - 1);
    }
    return extent;
  }

  // The collector does not look into arrays, so a cycle through one is never freed.
  void read_objects(AddressRange extent, const Dtype& dtype, Readout& out) {
    const View bytes = memory_.view(extent.start, extent.size());
    if (dtype.name == "object") {
      const LabelId item = heap_.label(LabelKind::Item, "", LabelFlag::Hidden);
      for (uint64_t offset = 0; offset < bytes.size(); offset += kWord)
        out.link(bytes.pointer(offset), item);
      return;
    }
    // The fields of a record need not be aligned.
    const LabelId field =
        heap_.label(LabelKind::Item, "", Flags(LabelFlag::Hidden).set(LabelFlag::Inferred));
    for (uint64_t offset = 0; offset < bytes.size(); ++offset) {
      if (bytes.word(offset) % kWord == 0 && bytes.word(offset) >= platform::kLowestAddress &&
          memory_.architecture().fits_address_space(bytes.word(offset)))
        out.link_if_object(bytes.pointer(offset), field);
    }
  }

  python::HeapView& heap_;
  Memory& memory_;
  Dtypes dtypes_;
  uint64_t unreadable_ = 0;
  uint64_t text_slots_ = 0;  // in bytes
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context) {
  return std::make_unique<NumpyRuntime>(context);
}

}  // namespace unpin::numpy
