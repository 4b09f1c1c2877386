#include "capture/runtimes/jax/buffers.h"

#include <array>

#include "capture/cpp/containers.h"
#include "capture/malloc/glibc.h"

namespace unpin::jax {

using platform::kWord;
using python::HeapView;
using python::Object;
using python::PointerKind;
using python::Readout;
using python::Referent;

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
// must have. A plugin's own buffer is also inside the C API's, which is counted.
void Buffers::add_unreached(Address buffer, Readout& out) {
  if (!has_unnamed_device_) out.add_object(buffer_at(buffer, 1, 0));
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

void Buffers::read(const Object& buffer, Readout& out) {
  constexpr uint64_t kFurthest = 160;
  const uint64_t size = malloc::glibc::usable_size(memory_, buffer.address).value_or(kFurthest);
  out.add_undecoded(buffer.address, size, PointerKind::MaybeBorrowed);
  std::optional<uint64_t> bytes;
  Address tracked_field{};
  for (Address field = buffer.address + kWord; field < buffer.address + size;
       field = field + kWord) {
    const cpp::ClassInfo* type = rtti_.class_of(memory_.pointer(field));
    if (type == nullptr) continue;
    const std::string& name = type->lineage.front();
    if (!bytes && type->is_control_block() && name.find("N3xla5Shape") != std::string::npos) {
      bytes = bytes_of_shape(memory_.pointer(field - kWord));
    } else if (tracked_field == Address::Null && name == "N3xla20CpuDeviceMemorySpaceE") {
      tracked_field = field + kWord;
    }
  }
  if (const auto stated = stated_bytes_.find(buffer.address); stated != stated_bytes_.end()) {
    if (bytes.value_or(stated->second) != stated->second) ++unreadable_;
    if (!bytes) bytes = stated->second;
  }
  if (!bytes) ++unreadable_;
  if (bytes.value_or(0) == 0) return;
  if (tracked_field != Address::Null) {
    add_host_buffer({buffer.address, heap_.string("cpu"), *bytes}, tracked_field, out);
    return;
  }
  has_unnamed_device_ = true;
  out.add_buffer({buffer.address, heap_.string("accelerator"), *bytes});
}

// The tracked buffer has a raw one, which has an async value. That has {data, size} if it
// borrows its memory, and otherwise points at an object that has them.
void Buffers::add_host_buffer(python::BufferReading buffer, Address tracked_field, Readout& out) {
  constexpr uint64_t kMemory = 72, kSize = 80, kDeleterSize = 48;
  const Address tracked = memory_.pointer(tracked_field);
  if (tracked == Address::Null) return;  // deleted, or donated to a computation
  for (const uint64_t offset : {3 * kWord, 4 * kWord}) {
    const Address value = memory_.pointer(memory_.pointer(tracked) + offset);
    const Address memory = memory_.pointer(value + kMemory);
    const bool is_own =
        rtti_.class_of(memory) != nullptr && memory_.word(memory + 2 * kWord) == buffer.bytes;
    if (!is_own && memory_.word(value + kSize) != buffer.bytes) continue;
    buffer.data = is_own ? memory_.pointer(memory + kWord) : memory;
    if (is_own && counted_data_.insert(buffer.data).second) break;
    if (!is_own) out.add_undecoded(value + kSize + kWord, kDeleterSize);
    out.add_loan(buffer);
    return;
  }
  // One that is still being computed has no data yet.
  out.add_buffer(buffer);
}

}  // namespace unpin::jax
