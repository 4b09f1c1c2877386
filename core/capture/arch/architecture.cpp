#include "capture/arch/architecture.h"

#include <fmt/format.h>

#include <bit>

namespace unpin {

Architecture Architecture::with_page_size(uint64_t stated) const {
  Architecture changed = *this;
  if (std::has_single_bit(stated) && page_size <= stated && stated <= largest_page_size)
    changed.page_size = stated;
  return changed;
}

bool Architecture::runs(const Elf64_Ehdr& header) const {
  return header.e_machine == elf_machine && header.e_ident[EI_CLASS] == ELFCLASS64;
}

std::optional<Architecture> architecture_of(const Elf64_Ehdr& header,
                                            std::span<const Architecture> known) {
  for (const Architecture& architecture : known) {
    if (architecture.runs(header)) return architecture;
  }
  return std::nullopt;
}

std::string supported_machines() {
  std::string names;
  for (const Architecture& architecture : kArchitectures)
    names.append(names.empty() ? "" : " and ").append(architecture.name);
  return names + " Linux";
}

std::string processor_of(const Elf64_Ehdr& header) {
  switch (header.e_machine) {
    case EM_386: return "32-bit x86";
    case EM_X86_64: return header.e_ident[EI_CLASS] == ELFCLASS64 ? "x86-64" : "x32";
    case EM_AARCH64: return "AArch64";
    case EM_ARM: return "32-bit Arm";
    case EM_PPC64: return "POWER";
    case EM_RISCV: return "RISC-V";
    default: return fmt::format("ELF machine {}", header.e_machine);
  }
}

}  // namespace unpin
