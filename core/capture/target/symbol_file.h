#pragma once

#include <elf.h>

#include <string>
#include <vector>

#include "capture/target/memory.h"
#include "capture/target/record_file.h"

namespace unpin {

/// The symbol table in a library's file, which is not in memory, or else its dynamic symbols. It
/// is empty if the file is out of reach, or is not the one that the target loaded.
class SymbolFile {
 public:
  SymbolFile(Memory& memory, Address image);

  uint64_t size() const { return size_; }
  /// Those of `count` symbols that the table has.
  std::vector<Elf64_Sym> symbols(uint64_t first, uint64_t count) const;

  AddressRange range_of(const Elf64_Sym& symbol) const {
    return {Address{bias_ + symbol.st_value}, Address{bias_ + symbol.st_value + symbol.st_size}};
  }
  /// The flags of the symbol's section; 0 if it has none.
  uint64_t section_flags(const Elf64_Sym& symbol) const {
    return symbol.st_shndx < sections_.size() ? sections_[symbol.st_shndx].sh_flags : 0;
  }
  /// Mangled, and cut at `longest` bytes.
  std::string name(uint32_t st_name, uint64_t longest) const;

 private:
  RecordFile file_;
  std::vector<Elf64_Shdr> sections_;
  uint64_t bias_ = 0;
  uint64_t size_ = 0;
  uint64_t symbols_offset_ = 0;
  uint64_t names_offset_ = 0;
};

}  // namespace unpin
