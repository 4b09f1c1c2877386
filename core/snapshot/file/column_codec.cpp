#include "snapshot/file/column_codec.h"

#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <type_traits>

#include "base/huge_pages.h"

namespace unpin {
namespace {

constexpr int kLevel = 1;
// zstd cannot do better than 128 KiB in 4 bytes.
constexpr uint64_t kBestRatio = 32768;

// Records are taken a few at a time, so that the pass for each of their bytes finds them in cache.
constexpr size_t kBlock = 2048;

uint64_t load(const std::byte* record, size_t size) {
  uint64_t value = 0;
  std::memcpy(&value, record, size);
  return value;
}

/// With a constant size, the copies in `work` are single instructions.
template <typename Work>
void with_size(size_t size, Work work) {
  if (size == sizeof(uint32_t)) return work(std::integral_constant<size_t, sizeof(uint32_t)>());
  if (size == sizeof(uint64_t)) return work(std::integral_constant<size_t, sizeof(uint64_t)>());
  work(size);
}

ZeroPages scratch(size_t bytes) {
  ZeroPages pages(bytes + 1);
  prefer_huge_pages(pages.data(), bytes);
  return pages;
}

}  // namespace

std::string pack_column(std::span<const std::byte> records, size_t record_size, Filter filter) {
  const size_t count = records.size() / record_size;
  const ZeroPages room = scratch(records.size());
  std::byte* planes = room.data();
  with_size(record_size, [&](auto size) {
    uint64_t previous = 0;
    std::vector<std::byte> deltas(filter == Filter::DeltaPlanes ? kBlock * size : 0);
    for (size_t start = 0; start < count; start += kBlock) {
      const size_t length = std::min(count - start, kBlock);
      const std::byte* block = &records[start * size];
      for (size_t index = 0; !deltas.empty() && index < length; ++index) {
        const uint64_t delta = load(block + index * size, size) - previous;
        previous += delta;
        std::memcpy(&deltas[index * size], &delta, size);
      }
      if (!deltas.empty()) block = deltas.data();
      for (size_t byte = 0; byte < size; ++byte) {
        std::byte* plane = planes + byte * count + start;
        for (size_t index = 0; index < length; ++index) plane[index] = block[index * size + byte];
      }
    }
  });
  const size_t bound = ZSTD_compressBound(records.size());
  const ZeroPages packed(bound);
  const size_t size = ZSTD_compress(packed.data(), bound, planes, records.size(), kLevel);
  if (ZSTD_isError(size) != 0)
    throw std::bad_alloc();  // with room for the bound, nothing else can fail
  return {packed.data<char>(), size};
}

std::optional<uint64_t> unpacked_size(std::string_view packed) {
  const uint64_t size = ZSTD_getFrameContentSize(packed.data(), packed.size());
  if (size / kBestRatio > packed.size()) return std::nullopt;  // the error values are huge too
  return size;
}

bool unpack_column(std::string_view packed, size_t stored_size, Filter filter, size_t record_size,
                   const MakeRoom& make_room) {
  const bool is_delta = filter == Filter::DeltaPlanes;
  if (is_delta && (stored_size != record_size || record_size > sizeof(uint64_t))) return false;
  const std::optional<uint64_t> size = unpacked_size(packed);
  if (!size) return false;
  // Pages that zstd does not get as far as cost nothing.
  const ZeroPages room = scratch(*size);
  std::byte* planes = room.data();
  if (ZSTD_decompress(planes, *size, packed.data(), packed.size()) != *size) return false;
  const size_t count = *size / stored_size;
  const std::span<std::byte> records = make_room(count);
  const size_t shared_size = std::min(stored_size, record_size);
  with_size(record_size, [&, planes, count, shared_size](auto size) {
    std::byte* const first = records.data();
    uint64_t value = 0;
    for (size_t start = 0; start < count; start += kBlock) {
      const size_t end = std::min(count, start + kBlock);
      for (size_t byte = 0; byte < shared_size; ++byte) {
        const std::byte* plane = planes + byte * count;
        for (size_t index = start; index < end; ++index) first[index * size + byte] = plane[index];
      }
      for (size_t index = start; is_delta && index < end; ++index) {
        value += load(first + index * size, size);
        std::memcpy(first + index * size, &value, size);
      }
    }
  });
  return true;
}

}  // namespace unpin
