#include "capture/target/function_names.h"

#include <algorithm>

#include "capture/target/symbol_file.h"

namespace unpin {

std::vector<std::string> function_names(Memory& memory, Address image,
                                        std::span<const Address> instructions) {
  constexpr uint64_t kSymbolsInBatch = 4096, kLongestFunctionName = 4096;
  const SymbolFile file(memory, image);
  // Local symbols come first in a table, so of two aliases the exported one is kept.
  std::vector<uint32_t> found(instructions.size());
  for (uint64_t first = 0; first < file.size(); first += kSymbolsInBatch) {
    for (const Elf64_Sym& symbol : file.symbols(first, kSymbolsInBatch)) {
      if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
      const AddressRange range = file.range_of(symbol);
      for (auto inside = std::ranges::lower_bound(instructions, range.start);
           inside != instructions.end() && *inside < range.end; ++inside)
        found[inside - instructions.begin()] = symbol.st_name;
    }
  }
  std::vector<std::string> names(found.size());
  for (size_t index = 0; index < found.size(); ++index) {
    if (found[index] == 0) continue;
    const std::string name = file.name(found[index], kLongestFunctionName);
    // The compiler names a copy or a piece of a function `f.isra.0` or `f.cold`.
    names[index] = name.substr(0, name.find_first_of(".@"));
  }
  return names;
}

}  // namespace unpin
