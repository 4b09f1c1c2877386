#include "capture/runtimes/jax/buffers.h"

#include <array>

#include "capture/cpp/containers.h"
#include "capture/malloc/glibc.h"
#include "capture/runtimes/xla/bfc_pools.h"
#include "snapshot/gpu_state.h"

namespace unpin::jax {

using platform::kWord;
using python::HeapView;
using python::Object;
using python::PointerKind;
using python::Readout;
using python::Referent;

constexpr std::string_view kDeviceMemory = "N3xla17RawSEDeviceMemoryE";
constexpr std::string_view kForeignDeviceMemory = "N3xla24ForeignRawSEDeviceMemoryE";

Buffers::Buffers(const RuntimeContext& context)
    : heap_(context.heap),
      memory_(heap_.memory()),
      rtti_(context.rtti),
      class_(heap_.types().add_native(
          "PjRtBuffer", Shape::Storage,
          [this](HeapView&, const Object& buffer, Readout& out) { read(buffer, out); })) {}

Referent Buffers::buffer_at(Address buffer, uint32_t owners, uint64_t bytes) {
  if (!rtti_.is_a(buffer, kBuffer)) return {};
  if (bytes != 0) stated_bytes_[buffer] = bytes;
  return Referent::native(buffer, class_, owners);
}

// Its count is in a control block that nothing here leads to, so it gets the one owner that it
// must have.
void Buffers::add_unreached(Address buffer, Readout& out) {
  out.add_object(buffer_at(buffer, 1, 0));
}

/// An xla::Shape is its element type, then an absl::InlinedVector of its dimensions.
std::optional<uint64_t> Buffers::bytes_of_shape(Address shape) {
  // By xla::PrimitiveType. The later ones take a byte or less, and a whole byte on the host.
  constexpr auto kSizes =
      std::to_array<uint8_t>({0, 1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 0, 0, 8, 2, 0, 16});
  const auto type = memory_.get<uint32_t>(shape);
  const uint64_t header = memory_.word(shape + kWord);
  const Address first = header % 2 == 1 ? memory_.pointer(shape + 2 * kWord) : shape + 2 * kWord;
  uint64_t bytes = type < kSizes.size() ? kSizes[type] : 1;
  if (bytes == 0) return 0;  // a token or a tuple
  const auto extents = cpp::dimensions_at(memory_, first, header / 2);
  if (!extents) return std::nullopt;
  for (const int64_t extent : *extents) bytes *= extent;
  return bytes;
}

/// A PjRtCApiBuffer points at a PJRT_Buffer, which starts with the plugin's own buffer. That has
/// the shape and the memory.
Address Buffers::unwrap(Address buffer, Readout& out) {
  constexpr uint64_t kFurthest = 96;
  if (!rtti_.is_a(buffer, "N3xla14PjRtCApiBufferE")) return buffer;
  for (uint64_t offset = kWord; offset < kFurthest; offset += kWord) {
    const Address wrapper = memory_.pointer(buffer + offset);
    if (!rtti_.is_a(memory_.pointer(wrapper), kBuffer)) continue;
    out.claim(wrapper);
    out.claim(memory_.pointer(wrapper));
    return memory_.pointer(wrapper);
  }
  return buffer;
}

/// The pool that the data is in has the last word on this.
std::string Buffers::device_of(Address space) {
  constexpr uint64_t kDevice = 16, kHardwareId = 28;
  for (const std::string_view host :
       {"N3xla20CpuDeviceMemorySpaceE", "N3xla21PinnedHostMemorySpaceE",
        "N3xla23UnpinnedHostMemorySpaceE"}) {
    if (rtti_.is_a(space, host)) return "cpu";
  }
  const Address device = memory_.pointer(space + kDevice);
  const bool is_known = rtti_.is_a(space, "N3xla31StreamExecutorGpuHbmMemorySpaceE") &&
                        rtti_.class_of(device) != nullptr &&
                        rtti_.class_of(device)->lineage.front() == "N3xla16CommonPjRtDeviceE";
  return is_known ? cuda_device(memory_.get<uint8_t>(device + kHardwareId))
                  : std::string(xla::kUnnamedDevice);
}

void Buffers::read(const Object& buffer, Readout& out) {
  constexpr uint64_t kFurthest = 160;
  const Address own = unwrap(buffer.address, out);
  // The search may find a plugin's buffer as well as the one around it.
  if (!read_buffers_.insert(own).second) return;
  const uint64_t size = malloc::glibc::usable_size(memory_, own).value_or(kFurthest);
  out.add_undecoded(own, size, PointerKind::MaybeBorrowed);
  std::optional<uint64_t> bytes;
  Address space_field{};
  for (Address field = own + kWord; field < own + size; field = field + kWord) {
    const cpp::ClassInfo* type = rtti_.class_of(memory_.pointer(field));
    if (type == nullptr) continue;
    const std::string& name = type->lineage.front();
    if (!bytes && type->is_control_block() && name.find("N3xla5Shape") != std::string::npos) {
      bytes = bytes_of_shape(memory_.pointer(field - kWord));
    } else if (space_field == Address::Null && type->is_a("N3xla15PjRtMemorySpaceE")) {
      space_field = field;
    }
  }
  if (const auto stated = stated_bytes_.find(buffer.address); stated != stated_bytes_.end()) {
    if (bytes.value_or(stated->second) != stated->second) ++unreadable_;
    if (!bytes) bytes = stated->second;
  }
  if (!bytes) ++unreadable_;
  if (bytes.value_or(0) == 0) return;
  const python::BufferReading reading{
      buffer.address, heap_.string(device_of(memory_.pointer(space_field))), *bytes};
  if (space_field != Address::Null && rtti_.is_a(own, "N3xla16CommonPjRtBufferE")) {
    add_tracked(reading, memory_.pointer(space_field + kWord), out);
  } else {
    out.add_buffer(reading);
  }
}

// The tracked buffer has a raw one, which has an async value. That has {data, size}, unless it is
// the CPU's and owns its memory: it then points at an object that has them.
void Buffers::add_tracked(python::BufferReading buffer, Address tracked, Readout& out) {
  constexpr uint64_t kValue = 64, kMemory = 72, kSize = 80, kDeleterSize = 48;
  if (tracked == Address::Null) return;  // deleted, or donated to a computation
  for (const uint64_t offset : {3 * kWord, 4 * kWord, 5 * kWord}) {
    const Address value = memory_.pointer(memory_.pointer(tracked) + offset);
    const Address memory = memory_.pointer(value + kMemory);
    const bool is_inline = memory_.word(value + kSize) == buffer.bytes;
    const bool is_apart = !rtti_.is_a(value + kValue, kDeviceMemory) &&
                          rtti_.class_of(memory) != nullptr &&
                          memory_.word(memory + 2 * kWord) == buffer.bytes;
    if (!is_apart && !is_inline) continue;
    buffer.data = is_apart ? memory_.pointer(memory + kWord) : memory;
    const bool is_own = is_apart || (rtti_.is_a(value + kValue, kDeviceMemory) &&
                                     !rtti_.is_a(value + kValue, kForeignDeviceMemory));
    if (is_own && counted_data_.insert(buffer.data).second) break;
    if (!is_own) out.add_undecoded(value + kSize + kWord, kDeleterSize);
    out.add_loan(buffer);
    return;
  }
  // One that is still being computed has no data yet.
  out.add_buffer(buffer);
}

}  // namespace unpin::jax
