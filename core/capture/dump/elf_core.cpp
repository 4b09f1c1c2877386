#include <fmt/format.h>
#include <sys/procfs.h>

#include <climits>
#include <cstddef>

#include "base/text.h"
#include "capture/dump/dump.h"
#include "capture/target/proc_files.h"

namespace unpin::dump {
namespace {

using platform::kWord;

/// NT_FILE is {count, page size}, then {start, end, page in the file} for each, then their names.
std::vector<Mapping> read_file_list(std::string_view note) {
  const auto count = record_at<uint64_t>(note, 0);
  const auto page_size = record_at<uint64_t>(note, kWord);
  if (count > kMostMappings || (2 + 3 * count) * kWord > note.size()) return {};
  std::string_view names = note.substr((2 + 3 * count) * kWord);
  std::vector<Mapping> files;
  for (uint64_t index = 0; index < count; ++index) {
    const size_t length = names.find('\0');
    if (length > 2 * size_t{PATH_MAX}) return {};
    const uint64_t entry = (2 + 3 * index) * kWord;
    files.push_back({.range = record_at<AddressRange>(note, entry),
                     .file = std::string(names.substr(0, length)),
                     .offset = record_at<uint64_t>(note, entry + 2 * kWord) * page_size});
    names.remove_prefix(length + 1);
  }
  return files;
}

void append_words(std::vector<Address>& values, std::string_view bytes) {
  for (uint64_t offset = 0; offset < bytes.size(); offset += kWord)
    values.push_back(record_at<Address>(bytes, offset));
}

/// NT_PRSTATUS starts alike on every 64-bit Linux. Its registers come next, and one more word last.
void add_thread(Dump& dump, std::string_view status) {
  constexpr uint64_t kRegisters = offsetof(prstatus_t, pr_reg);
  const auto& layout = dump.architecture.registers;
  if (status.size() < kRegisters + (layout.count + 1) * kWord) return;
  Registers thread{.thread = record_at<uint32_t>(status, offsetof(prstatus_t, pr_pid))};
  append_words(thread.values, status.substr(kRegisters, layout.count * kWord));
  thread.stack_pointer = thread.values[layout.stack_pointer];
  dump.threads.push_back(std::move(thread));
}

void take_note(Dump& dump, const Note& note, std::vector<Mapping>& files) {
  if (note.owner != "CORE") return;
  if (note.type == NT_FILE) files = read_file_list(note.contents);
  if (note.type == NT_AUXV) dump.take_auxiliary_vector(note.contents);
  if (note.type == NT_PRPSINFO)
    dump.pid = static_cast<uint32_t>(record_at<prpsinfo_t>(note.contents, 0).pr_pid);
  if (note.type == NT_PRSTATUS) add_thread(dump, note.contents);
  if (note.type == NT_PRFPREG && !dump.threads.empty())
    append_words(dump.threads.back().values, note.contents);
}

/// Checks the ELF header, sets the dump's architecture from it, and returns the segments.
Result<std::vector<Elf64_Phdr>> read_headers(Dump& dump, std::span<const Architecture> known) {
  const auto cut_short = [&] {
    return fail(fmt::format("{} is cut short, at {}, before any of its memory.", dump.name,
                            counted(dump.file.size(), "byte")),
                "Take a new one, with room on the disk and `ulimit -c unlimited`.");
  };
  if (dump.file.size() < sizeof(Elf64_Ehdr)) return cut_short();
  const auto header = dump.file.record<Elf64_Ehdr>(0);
  if (header.e_type != ET_CORE) {
    return fail(fmt::format("{} is a program or a library, not a core file.", dump.name),
                "Give the core to --core, and its program to --exe.");
  }
  const std::optional<Architecture> architecture = architecture_of(header, known);
  if (!architecture) {
    return fail(fmt::format("{} is the core of a process for {}.", dump.name, processor_of(header)),
                fmt::format("unpin reads {} processes only.", supported_machines()));
  }
  dump.architecture = *architecture;
  // A count too large for the header is kept in the first section's.
  const uint64_t count = header.e_phnum == PN_XNUM
                             ? dump.file.record<Elf64_Shdr>(header.e_shoff).sh_info
                             : header.e_phnum;
  if (count > kMostMappings)
    return dump.damaged(fmt::format("it has over {} segments", format_count(kMostMappings)));
  std::vector<Elf64_Phdr> segments = dump.file.records<Elf64_Phdr>(header.e_phoff, count);
  if (segments.size() < count || count == 0) return cut_short();
  return segments;
}

}  // namespace

Result<> read_elf_core(Dump& dump, std::span<const Architecture> known) {
  const Result<std::vector<Elf64_Phdr>> segments = read_headers(dump, known);
  if (!segments) return fail(segments.error());
  std::vector<Mapping> files;
  std::vector<Address> unlisted;
  uint64_t room_for_notes = std::min(dump.file.size(), RecordFile::kLargestTable);
  bool has_every_note = true;
  for (const Elf64_Phdr& segment : *segments) {
    if (segment.p_type == PT_NOTE) {
      const std::string notes =
          dump.file.text(segment.p_offset, std::min(segment.p_filesz, room_for_notes));
      room_for_notes -= notes.size();
      has_every_note &= notes.size() == segment.p_filesz;
      dump.intended_size = std::max(dump.intended_size, segment.p_offset + segment.p_filesz);
      for_each_note(notes, [&](const Note& note) { take_note(dump, note, files); });
    }
    if (segment.p_type != PT_LOAD) continue;
    const Address start{segment.p_vaddr};
    dump.mappings.push_back({{start, start + segment.p_memsz}, (segment.p_flags & PF_W) != 0});
    dump.extents.push_back(
        {{start, start + std::min(segment.p_filesz, segment.p_memsz)}, segment.p_offset});
    if ((segment.p_flags & PF_R) == 0) unlisted.push_back(start);
  }
  // Some threads' registers are worse than none: what only the others hold would look leaked.
  if (!has_every_note) dump.threads.clear();
  dump.lists_files = !files.empty();
  add_files(dump, std::move(files));

  // Anonymous memory with no contents was never written to.
  for (const Elf64_Phdr& segment : *segments) {
    const auto mapping = std::ranges::lower_bound(dump.mappings, Address{segment.p_vaddr}, {},
                                                  [](const Mapping& m) { return m.range.start; });
    if (segment.p_type == PT_LOAD && segment.p_filesz == 0 && mapping != dump.mappings.end() &&
        mapping->file.empty())
      unlisted.push_back(Address{segment.p_vaddr});
  }
  std::ranges::sort(unlisted);
  std::erase_if(dump.mappings, [&](const Mapping& mapping) {
    return std::ranges::binary_search(unlisted, mapping.range.start) ||
           !is_plain_memory(mapping.file);
  });
  if (std::ranges::any_of(dump.mappings,
                          [](const Mapping& each) { return each.writable && each.file.empty(); }))
    return {};
  return fail(fmt::format("{} holds none of the process's heap.", dump.name),
              "Write 0x33 to the process's /proc/PID/coredump_filter, and take a new one.");
}

}  // namespace unpin::dump
