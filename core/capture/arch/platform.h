#pragma once

#include <elf.h>

#include <bit>
#include <cstdint>
#include <string_view>

// The one place that says which machines unpin reads. Layout tables assume these values.
namespace unpin::platform {

inline constexpr std::string_view kName = "x86-64 Linux";
inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr uint8_t kElfClass = ELFCLASS64;
inline constexpr uint64_t kWord = 8;
inline constexpr unsigned kAddressBits = 47;
inline constexpr uint64_t kStackPointerIndex = 19;          // among the words of NT_PRSTATUS
inline constexpr uint64_t kMinidumpStackPointerIndex = 19;  // among those of a CONTEXT
inline constexpr uint64_t kRedZone = 128;                   // in use below the stack pointer
inline constexpr unsigned kPageBits = 12;
inline constexpr uint64_t kPageSize = uint64_t{1} << kPageBits;

static_assert(std::endian::native == std::endian::little && sizeof(void*) == kWord,
              "target words are read as our own");

}  // namespace unpin::platform
