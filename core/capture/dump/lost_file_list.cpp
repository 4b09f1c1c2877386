#include "capture/dump/lost_file_list.h"

#include <fmt/format.h>

#include <climits>
#include <set>

#include "base/child_process.h"
#include "base/text.h"
#include "capture/dump/binaries.h"

namespace unpin::dump {
namespace {

constexpr size_t kMostImages = 8192;

void add_paths_in(std::string_view bytes, std::set<std::string>& paths) {
  for (size_t start = bytes.find('/'); start != bytes.npos && paths.size() < kMostImages;) {
    const size_t end = bytes.find('\0', start);
    const std::string_view path = bytes.substr(start, end - start);
    const std::string_view name = file_name(path);
    if (path.size() < PATH_MAX && (name.starts_with("python") || name.find(".so") != name.npos))
      paths.emplace(path);
    start = bytes.find('/', end);
  }
}

/// The loader and the interpreter keep their paths early in the heap, or among the last mappings.
std::set<std::string> paths_in_memory(const Dump& dump) {
  constexpr uint64_t kMostOfEach = uint64_t{64} << 20U;
  uint64_t room = uint64_t{2} << 30U;
  std::set<std::string> paths;
  for (const Mapping& mapping : dump.mappings) {
    if (!mapping.writable) continue;
    for (const auto& [range, offset] : dump.extents_in(mapping.range)) {
      const uint64_t size = std::min({range.size(), kMostOfEach, room});
      room -= size;
      add_paths_in(dump.file.text(offset, size), paths);
    }
  }
  return paths;
}

void add_segments(const Architecture& architecture, const FirstPage& page, Address image,
                  const std::string& name, std::vector<Mapping>& files) {
  const auto page_of = [&](uint64_t value) { return raw(architecture.page_of(Address{value})); };
  for (const Elf64_Phdr& segment : page.loaded_segments()) {
    const Address bias = image - page_of(page.loaded_segments().front().p_vaddr);
    files.push_back(
        {.range = {bias + page_of(segment.p_vaddr),
                   bias + page_of(segment.p_vaddr + segment.p_filesz + architecture.page_size - 1)},
         .file = name,
         .offset = page_of(segment.p_offset)});
  }
}

}  // namespace

void rebuild_file_list(Dump& dump, const BinarySearch& search) {
  std::vector<std::pair<std::string, FirstPage>> known;
  const auto learn = [&](const std::string& name, const std::string& path) {
    if (std::optional<FirstPage> page = first_page_of(path)) known.emplace_back(name, *page);
  };
  for (const std::string& path : search.files) learn(path, path);
  for (const std::string& path : search.hints) learn(path, path);
  std::set<std::string> paths = paths_in_memory(dump);
  // A deep cut takes the interpreter's path too, and a wrong guess matches nothing.
  paths.insert({"/usr/bin/python3", find_program("python3").value_or("")});
  for (const std::string& path : paths) learn(path, under_sysroot(search, path));

  std::vector<Mapping> files;
  size_t images = 0;
  for (const Mapping& mapping : dump.mappings) {
    const std::optional<FirstPage> page = dump.first_page_at(mapping.range.start);
    if (!page || ++images > kMostImages) continue;
    const auto file = std::ranges::find_if(
        known, [&](const auto& each) { return each.second.is_same_build(*page); });
    add_segments(dump.architecture, *page, mapping.range.start,
                 file != known.end()
                     ? file->first
                     : fmt::format("<file at {}>", format_address(mapping.range.start)),
                 files);
  }
  add_files(dump, std::move(files));
}

}  // namespace unpin::dump
