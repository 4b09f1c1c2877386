#pragma once

#include <elf.h>

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/ids.h"
#include "capture/arch/arm64_getters.h"
#include "capture/arch/platform.h"
#include "capture/arch/x64_getters.h"

namespace unpin {

/// What capture must know about a 64-bit, little-endian processor under Linux. A Target says which
/// one it runs on, and no other code names a processor.
struct Architecture {
  std::string_view name;
  uint16_t elf_machine = EM_NONE;

  /// The unit of the kernel's mappings, a power of two. Where a kernel can be built with several,
  /// an instance in kArchitectures has the smallest, and a Target's has its own kernel's.
  uint64_t page_size = 0;
  uint64_t largest_page_size = 0;
  /// User space ends at 2 to this power.
  unsigned address_bits = 0;

  /// The kernel's `user_regs_struct`, which ptrace and the NT_PRSTATUS notes of a core both give.
  struct {
    uint32_t count = 0;
    uint32_t stack_pointer = 0;  // its index
  } registers;
  struct {
    uint16_t processor = 0;      // its number in the stream of system information
    uint32_t stack_pointer = 0;  // its index among the words of a thread's CONTEXT
  } minidump;
  /// The bytes below the stack pointer that a function may use without moving it.
  uint64_t red_zone = 0;
  /// Where glibc's `struct pthread` has the kernel's id of its thread. This depends on whether the
  /// processor's layout of thread-local storage puts a control block at the start of that struct.
  uint64_t pthread_id_offset = 0;
  /// How much larger glibc's `pthread_mutex_t`, and so `std::mutex`, is than on x86-64, for which
  /// the tables of layouts are written.
  uint64_t longer_mutex = 0;
  /// The offset of the field that a getter's machine code returns as it is.
  std::optional<uint64_t> (*field_returned_by)(Address, const ByteAt&) =
      [](Address, const ByteAt&) { return std::optional<uint64_t>(); };

  /// Whether `value` is small enough to be an address in user space, or the size of a part of it.
  constexpr bool fits_address_space(uint64_t value) const { return value >> address_bits == 0; }
  constexpr uint64_t address_space_size() const { return uint64_t{1} << address_bits; }

  constexpr uint64_t offset_in_page(Address address) const {
    return raw(address) & (page_size - 1);
  }
  constexpr bool is_whole_pages(uint64_t bytes) const { return (bytes & (page_size - 1)) == 0; }
  constexpr Address page_of(Address address) const { return address - offset_in_page(address); }
  constexpr Address round_up_to_page(Address address) const {
    return page_of(address + (page_size - 1));
  }

  /// A copy with the page size that a kernel states. A size that this processor cannot have is
  /// ignored, because it may come from a damaged dump.
  Architecture with_page_size(uint64_t stated) const;

  /// Whether the ELF file with this header is for this processor.
  bool runs(const Elf64_Ehdr& header) const;
};

inline constexpr Architecture kX64{
    .name = "x86-64",
    .elf_machine = EM_X86_64,
    .page_size = 4096,
    .largest_page_size = 4096,
    .address_bits = 47,
    .registers = {.count = 27, .stack_pointer = 19},
    .minidump = {.processor = 9, .stack_pointer = 19},
    .red_zone = 128,
    .pthread_id_offset = 720,
    .field_returned_by = x64_field_returned_by,
};

/// Pointer authentication signs return addresses alone, which capture does not follow.
inline constexpr Architecture kArm64{
    .name = "AArch64",
    .elf_machine = EM_AARCH64,
    .page_size = 4096,
    .largest_page_size = 65536,
    .address_bits = 48,
    .registers = {.count = 34, .stack_pointer = 31},
    .minidump = {.processor = 12, .stack_pointer = 32},
    .red_zone = 0,
    .pthread_id_offset = 208,
    .longer_mutex = 8,
    .field_returned_by = arm64_field_returned_by,
};

/// Every processor that unpin reads.
inline constexpr std::array kArchitectures{kX64, kArm64};

/// Stands in for the processor of a target that names none of those. Such a target can then be read
/// far enough to find its program's ELF header, and to refuse it by the name of its processor.
inline constexpr Architecture kFallbackArchitecture = kArchitectures.front();

/// The one among `known` that runs an ELF file with this header.
std::optional<Architecture> architecture_of(const Elf64_Ehdr& header,
                                            std::span<const Architecture> known = kArchitectures);

/// "x86-64 and AArch64 Linux", for the message that refuses any other machine.
std::string supported_machines();

/// The name of the processor that an ELF file is for, supported or not.
std::string processor_of(const Elf64_Ehdr& header);

}  // namespace unpin
