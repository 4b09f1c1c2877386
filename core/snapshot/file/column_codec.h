#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

// Packs an array of fixed-size records for the .unpin file.
namespace unpin {

enum class Filter : uint32_t {
  Planes,       // every record's first byte, then every second byte, and so on
  DeltaPlanes,  // the same, of each record's difference from the one before
};

std::string pack_column(std::span<const std::byte> records, size_t record_size, Filter filter);

/// The size of what `packed` unpacks to; nothing if it is not a plausible zstd frame.
std::optional<uint64_t> unpacked_size(std::string_view packed);

/// Gives zeroed room for a number of records.
using MakeRoom = std::function<std::span<std::byte>(size_t count)>;

/// Asks for room only once the frame has proved to hold what it claims. Stored records may be
/// shorter or longer than ours: the fields that one side lacks are zero or skipped.
bool unpack_column(std::string_view packed, size_t stored_size, Filter filter, size_t record_size,
                   const MakeRoom& make_room);

}  // namespace unpin
