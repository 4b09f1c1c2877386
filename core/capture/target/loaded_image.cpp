#include "capture/target/loaded_image.h"

#include <algorithm>

namespace unpin {
namespace {

constexpr uint32_t kMostSymbols = 1U << 20U;

uint32_t gnu_hash(std::string_view name) {
  uint32_t hash = 5381;
  for (const char c : name) hash = hash * 33 + static_cast<uint8_t>(c);
  return hash;
}

}  // namespace

std::optional<LoadedImage> LoadedImage::at(Memory& memory, Address start) {
  const auto header = memory.get<Elf64_Ehdr>(start);
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return std::nullopt;
  LoadedImage image(memory);
  image.header_ = header;
  image.supported_ = memory.architecture().runs(header);
  if (image.supported_) image.read_dynamic_section(start, header);
  return image;
}

void LoadedImage::read_dynamic_section(Address start, const Elf64_Ehdr& header) {
  Elf64_Phdr dynamic{};
  for (uint64_t index = 0; index < header.e_phnum; ++index) {
    const auto segment =
        memory_->get<Elf64_Phdr>(start + header.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_LOAD && segment.p_offset == 0) bias_ = raw(start) - segment.p_vaddr;
    if (segment.p_type == PT_LOAD) {
      const Address first{bias_ + segment.p_vaddr}, end = first + segment.p_memsz;
      range_ = {start, std::max(range_.end, end)};
      const Architecture& architecture = memory_->architecture();
      segments_.push_back({architecture.page_of(first), architecture.round_up_to_page(end)});
    }
    if (segment.p_type == PT_DYNAMIC) dynamic = segment;
  }
  const View entries = memory_->view(Address{bias_ + dynamic.p_vaddr}, dynamic.p_memsz);
  for (uint64_t offset = 0; offset < entries.size(); offset += sizeof(Elf64_Dyn)) {
    const auto tag = entries.get<int64_t>(offset);
    const uint64_t value = entries.word(offset + platform::kWord);
    // glibc relocates these entries in place; musl does not.
    const Address address{value < bias_ ? value + bias_ : value};
    if (tag == DT_NULL) break;
    if (tag == DT_SYMTAB) symbols_ = address;
    if (tag == DT_STRTAB) names_ = address;
    if (tag == DT_GNU_HASH) gnu_hash_ = address;
    if (tag == DT_HASH) classic_hash_ = address;
  }
}

Address LoadedImage::match(uint32_t index, std::string_view name) const {
  const auto symbol = memory_->get<Elf64_Sym>(symbols_ + index * sizeof(Elf64_Sym));
  const bool found = symbol.st_shndx != SHN_UNDEF &&
                     memory_->c_string(names_ + symbol.st_name, name.size() + 1) == name;
  return found ? Address{bias_ + symbol.st_value} : Address::Null;
}

Address LoadedImage::find_symbol(std::string_view name) const {
  const auto entry = [&](Address table, uint64_t index) {
    return memory_->get<uint32_t>(table + index * sizeof(uint32_t));
  };
  // Without a GNU hash table, the classic one gives the number of symbols to go through.
  uint32_t index = 0;
  uint32_t end = std::min(entry(classic_hash_, 1), kMostSymbols);
  if (const uint32_t buckets = entry(gnu_hash_, 0); buckets != 0) {
    const uint32_t first_hashed = entry(gnu_hash_, 1);
    const uint64_t bucket_table = 4 + uint64_t{2} * entry(gnu_hash_, 2);
    index = entry(gnu_hash_, bucket_table + gnu_hash(name) % buckets);
    if (index == 0 || index < first_hashed) return Address::Null;
    const Address chain = gnu_hash_ + (bucket_table + buckets) * sizeof(uint32_t);
    end = index;
    while (end < kMostSymbols && entry(chain, end - first_hashed) % 2 == 0) ++end;
    ++end;
  }
  for (; index < end; ++index) {
    if (const Address address = match(index, name); address != Address::Null) return address;
  }
  return Address::Null;
}

}  // namespace unpin
