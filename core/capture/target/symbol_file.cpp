#include "capture/target/symbol_file.h"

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

SymbolFile::SymbolFile(Memory& memory, Address image) {
  const auto header = memory.get<Elf64_Ehdr>(image);
  file_ = open_same_build(memory.paths_to_file_at(image), header);
  bias_ = header.e_type == ET_EXEC ? 0 : raw(image);
  sections_ = file_.records<Elf64_Shdr>(header.e_shoff, header.e_shnum);
  auto table = std::ranges::find(sections_, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections_.end())
    table = std::ranges::find(sections_, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (table == sections_.end() || table->sh_link >= sections_.size()) return;
  size_ = std::min(table->sh_size, RecordFile::kLargestTable) / sizeof(Elf64_Sym);
  symbols_offset_ = table->sh_offset;
  names_offset_ = sections_[table->sh_link].sh_offset;
}

std::vector<Elf64_Sym> SymbolFile::symbols(uint64_t first, uint64_t count) const {
  return file_.records<Elf64_Sym>(symbols_offset_ + first * sizeof(Elf64_Sym),
                                  std::min(count, size_ - std::min(first, size_)));
}

std::string SymbolFile::name(uint32_t st_name, uint64_t longest) const {
  const std::string text = file_.text(names_offset_ + st_name, longest);
  return text.substr(0, text.find('\0'));
}

}  // namespace unpin
