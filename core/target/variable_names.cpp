#include "target/variable_names.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

namespace unpin {
namespace {

File open_regular(const std::string& path) {
  std::error_code error;
  return File::open_for_reading(std::filesystem::is_regular_file(path, error) ? path : "");
}

}  // namespace

template <typename Record>
std::vector<Record> VariableNames::read(uint64_t offset, uint64_t count) const {
  constexpr uint64_t kMostBytes = uint64_t{256} << 20U;
  std::vector<Record> records(count <= kMostBytes / sizeof(Record) ? count : 0);
  const ssize_t got = ::pread(file_.descriptor(), records.data(), records.size() * sizeof(Record),
                              static_cast<off_t>(offset));
  records.resize(std::max<ssize_t>(got, 0) / sizeof(Record));
  return records;
}

VariableNames::VariableNames(Memory& memory, const std::string& path, Address image)
    : file_(open_regular(path)) {
  // The header has the offset of the file's last table, so another build's differs.
  const auto header = memory.get<Elf64_Ehdr>(image);
  const auto on_disk = read<Elf64_Ehdr>(0, 1);
  if (on_disk.empty() || std::memcmp(&header, on_disk.data(), sizeof header) != 0) return;
  const uint64_t bias = header.e_type == ET_EXEC ? 0 : raw(image);
  const auto sections = read<Elf64_Shdr>(header.e_shoff, header.e_shnum);
  auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end())
    table = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return;
  names_offset_ = sections[table->sh_link].sh_offset;
  for (const Elf64_Sym& symbol :
       read<Elf64_Sym>(table->sh_offset, table->sh_size / sizeof(Elf64_Sym))) {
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
  const std::vector<char> name = read<char>(names_offset_ + variable.name, kLongestName);
  return {name.begin(), std::ranges::find(name, '\0')};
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
