#include "formats/column_codec.h"

#include <zstd.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <new>
#include <vector>

namespace unpin {
namespace {

constexpr int kLevel = 3;
// zstd cannot do better than 128 KiB in 4 bytes.
constexpr uint64_t kBestRatio = 32768;

uint64_t load(const std::byte* record, size_t size) {
  uint64_t value = 0;
  std::memcpy(&value, record, size);
  return value;
}

}  // namespace

std::string pack_column(std::span<const std::byte> records, size_t record_size, Filter filter) {
  const size_t count = records.size() / record_size;
  std::vector<std::byte> planes(records.size());
  uint64_t previous = 0;
  for (size_t index = 0; index < count; ++index) {
    std::span<const std::byte> record = records.subspan(index * record_size, record_size);
    uint64_t delta = 0;
    if (filter == Filter::DeltaPlanes) {
      delta = load(record.data(), record_size) - previous;
      previous += delta;
      record = std::as_bytes(std::span(&delta, 1));
    }
    for (size_t byte = 0; byte < record_size; ++byte) planes[byte * count + index] = record[byte];
  }
  std::string packed(ZSTD_compressBound(planes.size()), '\0');
  const size_t size =
      ZSTD_compress(packed.data(), packed.size(), planes.data(), planes.size(), kLevel);
  if (ZSTD_isError(size) != 0)
    throw std::bad_alloc();  // with room for the bound, nothing else can fail
  packed.resize(size);
  return packed;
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
  const auto planes = std::make_unique_for_overwrite<std::byte[]>(*size);
  if (ZSTD_decompress(planes.get(), *size, packed.data(), packed.size()) != *size) return false;
  const size_t count = *size / stored_size;
  const std::span<std::byte> records = make_room(count);
  const size_t shared_size = std::min(stored_size, record_size);
  uint64_t value = 0;
  for (size_t index = 0; index < count; ++index) {
    std::byte* record = &records[index * record_size];
    for (size_t byte = 0; byte < shared_size; ++byte) record[byte] = planes[byte * count + index];
    if (!is_delta) continue;
    value += load(record, record_size);
    std::memcpy(record, &value, record_size);
  }
  return true;
}

}  // namespace unpin
