#include "capture/runtimes/cupy/cupy_runtime.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "capture/cpp/containers.h"
#include "capture/python/walker.h"
#include "capture/runtimes/numpy/dtype.h"
#include "capture/runtimes/release.h"

namespace unpin::cupy {
namespace {

using platform::kWord;
using python::HeapView;
using python::Object;
using python::Readout;
using python::Referent;

// Cython structs. Each is checked by the size of its type.
constexpr uint64_t kArraySize = 128, kElementCount = 32, kExtents = 40, kDtype = 104,
                   kPointer = 112, kBase = 120;
constexpr uint64_t kPointerSize = 48, kMemory = 40;
constexpr uint64_t kAddress = 16, kBytes = 24, kDevice = 32;
constexpr Release kOldest{14, 0}, kNewest{14, 3};

class CupyRuntime final : public Runtime {
 public:
  explicit CupyRuntime(const RuntimeContext& context)
      : heap_(context.heap), memory_(heap_.memory()), dtypes_(heap_.values()) {
    heap_.types().add_rule(
        {"cupy._core.core._ndarray_base",
         Shape::Tensor,
         [this](HeapView&, const Object& array, Readout& out) { read_array(array, out); },
         {{kDtype, "dtype"}},
         kArraySize});
    heap_.types().add_rule(
        {"cupy.cuda.memory.MemoryPointer",
         Shape::Object,
         [this](HeapView&, const Object& pointer, Readout& out) { read_pointer(pointer, out); },
         {},
         kPointerSize});
  }

  void finish(python::Walker& walker) override {
    const Version version(heap_, "cupy", "cupy");
    version.record(walker.draft().process, kOldest, kNewest);
    version.warn_of(walker.draft().process, unreadable_, "arrays", "their shapes are not shown");
  }

 private:
  void link_part(Address part, std::string_view name, Readout& out) {
    out.link(part, heap_.label(LabelKind::Fixed, name, LabelFlag::Part));
  }

  void read_array(const Object& array, Readout& out) {
    const Address pointer = array.bytes.pointer(kPointer);
    link_part(pointer, "data", out);
    link_part(array.bytes.pointer(kBase), "base", out);
    const numpy::Dtype* dtype = dtypes_.at(array.bytes.pointer(kDtype));
    auto shape = cpp::dimensions_in(memory_, array.body + kExtents);
    if (dtype == nullptr || !shape) {
      unreadable_ += uint64_t{array.bytes.word(kElementCount) != 0};
      return;
    }
    out.set_tensor({.storage = Referent::guess(heap_.values().field(pointer, kMemory)),
                    .dtype = heap_.string(dtype->name),
                    .element_bytes = dtype->bytes,
                    .shape = std::move(shape)});
  }

  // Only what a pointer leads to is a buffer: a pool's own segments are `Memory` objects too.
  void read_pointer(const Object& pointer, Readout& out) {
    const Address memory = pointer.bytes.pointer(kMemory);
    link_part(memory, "mem", out);
    const python::Type* type = heap_.type_of_object(memory);
    const View bytes = memory_.view(heap_.values().body(memory), kDevice + kWord);
    if (type == nullptr || is_plain_value(type->shape) || bytes.word(kAddress) == 0 ||
        bytes.word(kBytes) == 0 || !counted_.insert(memory).second)
      return;
    const python::BufferReading buffer{
        memory, heap_.string(fmt::format("cuda:{}", bytes.get<int32_t>(kDevice))),
        bytes.word(kBytes), bytes.pointer(kAddress)};
    const std::string_view name = heap_.name_of(*type);
    if (name == "UnownedMemory" || name == "DLPackMemory") {
      out.add_loan(buffer);
    } else {
      out.add_buffer(buffer);
    }
  }

  python::HeapView& heap_;
  Memory& memory_;
  numpy::Dtypes dtypes_;
  absl::flat_hash_set<Address> counted_;
  uint64_t unreadable_ = 0;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context) {
  return std::make_unique<CupyRuntime>(context);
}

}  // namespace unpin::cupy
