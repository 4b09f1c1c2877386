#include "capture/target/variable_names.h"

#include <algorithm>

namespace unpin {
namespace {

// The header has the offset of the file's last table, so another build's differs.
RecordFile open_same_build(const std::vector<std::string>& paths, const Elf64_Ehdr& header) {
  for (const std::string& path : paths) {
    RecordFile file(path);
    const auto on_disk = file.record<Elf64_Ehdr>(0);
    if (file.is_open() && std::memcmp(&header, &on_disk, sizeof header) == 0) return file;
  }
  return {};
}

}  // namespace

VariableNames::VariableNames(Memory& memory, Address image) {
  const auto header = memory.get<Elf64_Ehdr>(image);
  file_ = open_same_build(memory.paths_to_file_at(image), header);
  const uint64_t bias = header.e_type == ET_EXEC ? 0 : raw(image);
  const auto sections = file_.records<Elf64_Shdr>(header.e_shoff, header.e_shnum);
  auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end())
    table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return;
  names_offset_ = sections[table->sh_link].sh_offset;
  for (const Elf64_Sym& symbol :
       file_.records<Elf64_Sym>(table->sh_offset, table->sh_size / sizeof(Elf64_Sym))) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT || symbol.st_shndx >= sections.size() ||
        (sections[symbol.st_shndx].sh_flags & SHF_WRITE) == 0)
      continue;
    const Address start{bias + symbol.st_value};
    variables_.push_back({{start, start + symbol.st_size}, symbol.st_name});
  }
  std::ranges::sort(variables_, {}, [](const Variable& variable) { return variable.range.start; });
}

std::string VariableNames::name_of(const Variable& variable) const {
  constexpr uint64_t kLongestName = 512;
  const std::string name = file_.text(names_offset_ + variable.name, kLongestName);
  return name.substr(0, name.find('\0'));
}

std::vector<std::pair<std::string, Address>> VariableNames::all() const {
  std::vector<std::pair<std::string, Address>> all;
  all.reserve(variables_.size());
  for (const Variable& variable : variables_)
    all.emplace_back(name_of(variable), variable.range.start);
  return all;
}

std::string VariableNames::at(Address address) const {
  const auto next = std::ranges::upper_bound(
      variables_, address, {}, [](const Variable& variable) { return variable.range.start; });
  if (next == variables_.begin() || !std::prev(next)->range.contains(address)) return {};
  return name_of(*std::prev(next));
}

}  // namespace unpin
