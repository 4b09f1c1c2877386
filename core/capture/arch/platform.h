#pragma once

#include <bit>
#include <cstdint>

// What every supported machine has in common, and the layout tables assume. What differs between
// processors is in an Architecture.
namespace unpin::platform {

inline constexpr uint64_t kWord = 8;

/// Linux maps nothing below this, so a smaller word is a number and not a pointer.
inline constexpr uint64_t kLowestAddress = 4096;

static_assert(std::endian::native == std::endian::little && sizeof(void*) == kWord,
              "target words are read as our own");

}  // namespace unpin::platform
