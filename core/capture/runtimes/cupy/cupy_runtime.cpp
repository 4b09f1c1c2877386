#include "capture/runtimes/cupy/cupy_runtime.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include "capture/cpp/containers.h"
#include "capture/runtimes/numpy/dtype.h"
#include "capture/runtimes/release.h"

namespace unpin::cupy {
namespace {

using platform::kWord;
using python::Object;
using python::Walker;

// Cython structs. Each is checked by the size of its type.
constexpr uint64_t kArraySize = 128, kElementCount = 32, kExtents = 40, kDtype = 104,
                   kPointer = 112, kBase = 120;
constexpr uint64_t kPointerSize = 48, kMemory = 40;
constexpr uint64_t kAddress = 16, kBytes = 24, kDevice = 32;
constexpr Release kOldest{14, 0}, kNewest{14, 3};

class CupyRuntime final : public Runtime {
 public:
  explicit CupyRuntime(Workbench& bench)
      : bench_(bench), walker_(bench.walker), memory_(walker_.memory()), dtypes_(walker_) {
    walker_.types().learn({"cupy._core.core._ndarray_base",
                           Shape::Tensor,
                           [this](Walker&, const Object& array) { read_array(array); },
                           {{kDtype, "dtype"}},
                           kArraySize});
    walker_.types().learn({"cupy.cuda.memory.MemoryPointer",
                           Shape::Object,
                           [this](Walker&, const Object& pointer) { read_pointer(pointer); },
                           {},
                           kPointerSize});
  }

  void finish() override {
    const Version version(walker_, "cupy", "cupy");
    version.state(kOldest, kNewest);
    version.warn_of(unreadable_, "arrays", "their shapes are not shown");
  }

 private:
  void link_part(Address part, std::string_view name) {
    walker_.link(part, walker_.builder().label(LabelKind::Fixed, name, LabelFlag::Part));
  }

  void read_array(const Object& array) {
    const Address pointer = array.bytes.pointer(kPointer);
    link_part(pointer, "data");
    link_part(array.bytes.pointer(kBase), "base");
    const numpy::Dtype* dtype = dtypes_.at(array.bytes.pointer(kDtype));
    const auto shape = cpp::dimensions_in(memory_, array.body + kExtents);
    if (dtype == nullptr || !shape) {
      unreadable_ += uint64_t{array.bytes.word(kElementCount) != 0};
      return;
    }
    walker_.builder().add_tensor(
        {.node = array.node,
         .storage = walker_.guess_node_at(walker_.values().field(pointer, kMemory)),
         .dtype = walker_.builder().string(dtype->name),
         .element_bytes = dtype->bytes},
        std::span(*shape));
  }

  // Only what a pointer leads to is a buffer: a pool's own segments are `Memory` objects too.
  void read_pointer(const Object& pointer) {
    const Address memory = pointer.bytes.pointer(kMemory);
    link_part(memory, "mem");
    const NodeId node = walker_.known_node_at(memory);
    const View bytes = memory_.view(walker_.values().body(memory), kDevice + kWord);
    if (node == NodeId::None || is_plain_value(walker_.draft().shape(node)) ||
        bytes.word(kAddress) == 0 || bytes.word(kBytes) == 0 || !counted_.insert(node).second)
      return;
    const Buffer buffer{
        node, walker_.builder().string(fmt::format("cuda:{}", bytes.get<int32_t>(kDevice))),
        bytes.word(kBytes), bytes.pointer(kAddress)};
    const std::string_view type = walker_.draft().strings[walker_.draft().type(node).name];
    if (type == "UnownedMemory" || type == "DLPackMemory") {
      bench_.loans.push_back({buffer});
    } else {
      walker_.draft().buffers.push_back(buffer);
    }
  }

  Workbench& bench_;
  Walker& walker_;
  Memory& memory_;
  numpy::Dtypes dtypes_;
  absl::flat_hash_set<NodeId> counted_;
  uint64_t unreadable_ = 0;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(Workbench& bench) {
  return std::make_unique<CupyRuntime>(bench);
}

}  // namespace unpin::cupy
