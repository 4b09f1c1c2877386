#include "capture/dump/dump.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "base/text.h"

namespace unpin::dump {
namespace {

constexpr std::string_view kMakeOne =
    "Give a core from the kernel or gcore, or a minidump of LLDB.";
constexpr auto kStartOf = [](const auto& item) { return item.range.start; };
constexpr auto kEndOf = [](const auto& item) { return item.range.end; };

bool is_in_user_space(const Architecture& architecture, AddressRange range) {
  return range.start < range.end && raw(range.end) <= architecture.address_space_size();
}

void tidy(const Architecture& architecture, std::vector<Mapping>& mappings) {
  std::ranges::stable_sort(mappings, {}, kStartOf);
  std::vector<Mapping> kept;
  for (Mapping& mapping : mappings) {
    const auto [start, end] = mapping.range;
    if (is_in_user_space(architecture, mapping.range) &&
        architecture.is_whole_pages(raw(start) | raw(end)) &&
        (kept.empty() || kept.back().range.end <= start))
      kept.push_back(std::move(mapping));
  }
  mappings = std::move(kept);
}

/// Cuts the extents to what the file has. A minidump holds each stack twice.
void tidy_extents(Dump& dump) {
  std::ranges::stable_sort(dump.extents, {}, kStartOf);
  std::vector<Extent> kept;
  const uint64_t size = dump.file.size();
  for (auto [range, offset] : dump.extents) {
    if (!is_in_user_space(dump.architecture, range) || offset > uint64_t{INT64_MAX}) continue;
    dump.intended_size = std::max(dump.intended_size, offset + range.size());
    range.end = range.start + std::min(range.size(), size - std::min(offset, size));
    const Address start = kept.empty() ? range.start : std::max(range.start, kept.back().range.end);
    if (start < range.end)
      kept.push_back({{start, range.end}, offset + (raw(start) - raw(range.start))});
  }
  dump.extents = std::move(kept);
}

/// Keeps what reading a dump costs in proportion to its size.
Result<> check_proportions(const Dump& dump) {
  // Each such area that is read costs a megabyte in a GranuleTable.
  constexpr uint64_t kArea = uint64_t{512} << 20U, kFreeAreas = 256, kBytesPerArea = 4U << 20U;
  absl::flat_hash_set<uint64_t> areas;
  for (const Mapping& mapping : dump.mappings) areas.insert(raw(mapping.range.start) / kArea);
  if (areas.size() > kFreeAreas + dump.file.size() / kBytesPerArea)
    return dump.damaged("its memory is scattered more widely than that of any process");
  uint64_t stored = 0;
  for (const Extent& extent : dump.extents) stored += extent.range.size();
  if (stored > dump.file.size()) return dump.damaged("it claims more memory than it has bytes");
  return {};
}

Result<> read_by_kind(Dump& dump, std::span<const Architecture> known) {
  const std::string magic = dump.file.text(0, 8);
  if (magic.starts_with(ELFMAG)) return read_elf_core(dump, known);
  if (magic.starts_with("MDMP")) return read_minidump(dump, known);
  if (magic.starts_with("\x89UNPIN"))
    return fail(fmt::format("{} is a snapshot, not a core file.", dump.name), "Leave out --core.");
  for (const char* packed : {"\x28\xb5\x2f\xfd", "\x04\x22\x4d\x18", "\x1f\x8b", "\xfd\x37zXZ"}) {
    if (!magic.starts_with(packed)) continue;
    return fail(fmt::format("{} is compressed.", dump.name),
                "Unpack it first; for systemd's cores, run `coredumpctl dump --output FILE`.");
  }
  return fail(
      fmt::format("{} is {}not a core file.", dump.name, magic.empty() ? "empty, and " : ""),
      std::string(kMakeOne));
}

}  // namespace

std::vector<Extent> Dump::extents_in(AddressRange range) const {
  std::vector<Extent> found;
  for (auto extent = std::ranges::upper_bound(extents, range.start, {}, kEndOf);
       extent != extents.end() && extent->range.start < range.end; ++extent) {
    const Address start = std::max(extent->range.start, range.start);
    found.push_back({{start, std::min(extent->range.end, range.end)},
                     extent->offset + (raw(start) - raw(extent->range.start))});
  }
  return found;
}

uint64_t Dump::bytes_missing_from(AddressRange range) const {
  uint64_t missing = range.size();
  for (const Extent& extent : extents_in(range)) missing -= extent.range.size();
  return missing;
}

size_t Dump::read(Address address, std::span<std::byte> into) const {
  size_t done = 0;
  for (const auto& [range, offset] : extents_in({address, address + into.size()})) {
    if (range.start != address + done) break;
    done += file.read(offset, into.subspan(done, range.size()));
  }
  return done;
}

std::optional<FirstPage> Dump::first_page_at(Address image) const {
  std::string page(FirstPage::kSize, '\0');
  if (read(image, std::as_writable_bytes(std::span(page))) != FirstPage::kSize) return std::nullopt;
  return FirstPage::of(std::move(page));
}

tl::unexpected<Error> Dump::damaged(std::string_view how) const {
  return fail(fmt::format("{} is damaged: {}.", name, how), "Copy it again, or take a new one.");
}

void Dump::take_auxiliary_vector(std::string_view vector) {
  for (uint64_t offset = 0; offset < vector.size(); offset += 2 * platform::kWord) {
    const auto type = record_at<uint64_t>(vector, offset);
    const auto value = record_at<uint64_t>(vector, offset + platform::kWord);
    if (type == AT_ENTRY) entry_point = Address{value};
    if (type == AT_PAGESZ) architecture = architecture.with_page_size(value);
  }
}

void add_files(Dump& dump, std::vector<Mapping> files) {
  std::vector<Mapping>& mappings = dump.mappings;
  tidy(dump.architecture, mappings);
  tidy(dump.architecture, files);
  std::vector<Mapping> apart;
  for (Mapping& file : files) {
    auto mapping = std::ranges::upper_bound(mappings, file.range.start, {}, kEndOf);
    if (mapping == mappings.end() || mapping->range.start >= file.range.end) {
      apart.push_back(std::move(file));
      continue;
    }
    for (; mapping != mappings.end() && mapping->range.start < file.range.end; ++mapping) {
      mapping->file = file.file;
      mapping->offset = file.offset + (raw(mapping->range.start) - raw(file.range.start));
    }
  }
  mappings.insert(mappings.end(), apart.begin(), apart.end());
  tidy(dump.architecture, mappings);
}

Result<Dump> read_dump(const std::string& path, std::span<const Architecture> known) {
  Dump dump{.name = path, .file = RecordFile(path)};
  if (!dump.file.is_open()) {
    const bool is_there = ::access(path.c_str(), R_OK) == 0;
    return fail(fmt::format("Cannot read {}: {}.", path,
                            is_there ? "it is not a plain file" : describe_errno(errno)),
                std::string(kMakeOne));
  }
  if (const Result<> read = read_by_kind(dump, known); !read) return fail(read.error());
  tidy(dump.architecture, dump.mappings);
  tidy_extents(dump);
  if (const Result<> checked = check_proportions(dump); !checked) return fail(checked.error());
  return dump;
}

}  // namespace unpin::dump
