#include "capture/dump/elf_format.h"

#include <algorithm>

namespace unpin::dump {

void for_each_note(std::string_view notes, const std::function<void(const Note&)>& visit) {
  const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
  while (notes.size() >= sizeof(Elf64_Nhdr)) {
    const auto header = record_at<Elf64_Nhdr>(notes, 0);
    const uint64_t contents = sizeof header + padded(header.n_namesz);
    if (contents + header.n_descsz > notes.size()) return;
    const std::string_view owner = notes.substr(sizeof header, header.n_namesz);
    visit({owner.substr(0, owner.find('\0')), header.n_type,
           notes.substr(contents, header.n_descsz)});
    notes.remove_prefix(std::min<uint64_t>(contents + padded(header.n_descsz), notes.size()));
  }
}

std::optional<FirstPage> FirstPage::of(std::string bytes) {
  const auto header = record_at<Elf64_Ehdr>(bytes, 0);
  if (!bytes.starts_with(ELFMAG) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
      (header.e_type != ET_EXEC && header.e_type != ET_DYN))
    return std::nullopt;
  FirstPage page;
  const uint64_t count = std::min<uint64_t>(header.e_phnum, bytes.size() / sizeof(Elf64_Phdr));
  for (uint64_t index = 0; index < count; ++index) {
    const auto segment = record_at<Elf64_Phdr>(bytes, header.e_phoff + index * sizeof(Elf64_Phdr));
    if (segment.p_type == PT_LOAD) page.loaded_.push_back(segment);
    if (segment.p_type != PT_NOTE || segment.p_offset >= bytes.size()) continue;
    for_each_note(std::string_view(bytes).substr(segment.p_offset, segment.p_filesz),
                  [&](const Note& note) {
                    if (note.owner == "GNU" && note.type == NT_GNU_BUILD_ID)
                      page.build_id_ = note.contents;
                  });
  }
  page.bytes_ = std::move(bytes);
  return page;
}

bool FirstPage::is_same_build(const FirstPage& other) const {
  const auto same = [](const Elf64_Phdr& a, const Elf64_Phdr& b) {
    return std::memcmp(&a, &b, sizeof a) == 0;
  };
  if (build_id_ != other.build_id_ || !std::ranges::equal(loaded_, other.loaded_, same))
    return false;
  if (!build_id_.empty()) return true;
  // patchelf can leave the first page writable, and then the loader changes it.
  const bool is_writable = !loaded_.empty() && (loaded_.front().p_flags & PF_W) != 0;
  const size_t compared =
      is_writable ? sizeof(Elf64_Ehdr) : std::min(bytes_.size(), other.bytes_.size());
  return bytes_.compare(0, compared, other.bytes_, 0, compared) == 0;
}

}  // namespace unpin::dump
