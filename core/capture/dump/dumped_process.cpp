#include "capture/dump/dumped_process.h"

#include <fmt/format.h>

#include "base/text.h"
#include "capture/dump/binaries.h"
#include "capture/dump/lost_file_list.h"

namespace unpin {
namespace {

using dump::Dump;
using dump::Extent;

std::optional<Error> missing_memory(const Dump& dump) {
  const bool is_cut = dump.intended_size > dump.file.size();
  if (!is_cut && dump.omits_only_unchanged) return std::nullopt;
  uint64_t writable = 0;
  uint64_t missing = 0;
  for (const Mapping& mapping : dump.mappings) {
    if (!mapping.writable) continue;
    writable += mapping.range.size();
    missing += dump.bytes_missing_from(mapping.range);
  }
  for (const AddressRange& margin : dump.stack_margins)
    missing -= std::min(missing, dump.bytes_missing_from(margin));
  const std::string lack =
      missing == 0 ? "the notes at its end"
                   : fmt::format("{} of the process's {} of data, and whatever was there",
                                 format_bytes(missing), format_bytes(writable));
  if (is_cut) {
    return Error{
        fmt::format("{} is cut short, at {} of {}: it lacks {}.", dump.name,
                    format_bytes(dump.file.size()), format_bytes(dump.intended_size), lack),
        dump.lists_files ? "Take a new one, with room on the disk and `ulimit -c unlimited`."
                         : "Take a new one, or name with --exe the binaries that are not found."};
  }
  if (missing == 0) return std::nullopt;
  return Error{fmt::format("{} lacks {}.", dump.name, lack),
               "Take it with `process save-core --style=full`."};
}

class DumpedProcess final : public Target {
 public:
  DumpedProcess(Dump dump, dump::Binaries binaries)
      : dump_(std::move(dump)),
        binaries_(std::move(binaries)),
        zero_page_(dump_.architecture.page_size, '\0') {}

  uint64_t pid() const override { return dump_.pid; }
  Architecture architecture() const override { return dump_.architecture; }
  Result<std::vector<Mapping>> mappings() override { return dump_.mappings; }
  std::vector<Registers> registers() override { return dump_.threads; }
  std::optional<DumpFile> dump() const override {
    return DumpFile{dump_.name, dump_.file.modified_at()};
  }

  std::vector<Error> gaps() const override {
    std::vector<Error> all = binaries_.gaps;
    if (std::optional<Error> missing = missing_memory(dump_)) all.insert(all.begin(), *missing);
    return all;
  }

  std::vector<std::string> paths_to(const Mapping& mapping) const override {
    const auto found = binaries_.local_paths.find(mapping.file);
    if (found == binaries_.local_paths.end()) return {};
    return {found->second};
  }

  Result<size_t> read(Address address, std::span<std::byte> into) override {
    size_t done = 0;
    while (done < into.size()) {
      size_t got = dump_.read(address + done, into.subspan(done));
      if (got == 0) got = read_from_binary(address + done, into.subspan(done));
      if (got == 0) got = read_stack_margin(address + done, into.subspan(done));
      if (got == 0) break;
      done += got;
    }
    return done;
  }

  // Most of a thread's stack or arena is zero. The kernel leaves holes there, and others do not.
  std::vector<AddressRange> touched_pages(AddressRange range) override {
    constexpr uint64_t kLargestArena = uint64_t{64} << 20U;
    std::vector<AddressRange> pages;
    for (const Extent& extent : dump_.extents_in(range)) {
      const uint64_t end = extent.offset + extent.range.size();
      for (uint64_t offset = extent.offset; offset < end;) {
        const auto [first, last] = dump_.file.next_data(offset);
        if (first >= end || last <= offset) break;
        offset = std::min(last, end);
        const AddressRange data{extent.range.start + (first - extent.offset),
                                extent.range.start + (offset - extent.offset)};
        if (data.size() > kLargestArena) {
          add_pages(pages, data);
        } else {
          add_pages_in_use(pages, data);
        }
      }
    }
    return pages;
  }

 private:
  void add_pages(std::vector<AddressRange>& pages, AddressRange range) const {
    range = {dump_.architecture.page_of(range.start),
             dump_.architecture.round_up_to_page(range.end)};
    if (pages.empty() || pages.back().end < range.start) pages.push_back(range);
    pages.back().end = range.end;
  }

  /// Drops the zeros at either end, and keeps those in between, which may be part of a stack.
  void add_pages_in_use(std::vector<AddressRange>& pages, AddressRange range) const {
    const uint64_t page_size = zero_page_.size();
    std::string page(page_size, '\0');
    const auto is_zero = [&](Address start) {
      return dump_.read(start, std::as_writable_bytes(std::span(page))) == page_size &&
             page == zero_page_;
    };
    while (range.size() >= page_size && is_zero(range.start)) range.start = range.start + page_size;
    while (range.size() >= page_size && is_zero(range.end - page_size))
      range.end = range.end - page_size;
    if (range.size() != 0) add_pages(pages, range);
  }

  size_t read_stack_margin(Address address, std::span<std::byte> into) const {
    const auto margin =
        std::ranges::upper_bound(dump_.stack_margins, address, {}, &AddressRange::end);
    if (margin == dump_.stack_margins.end() || !margin->contains(address)) return 0;
    const size_t size = std::min<uint64_t>(into.size(), raw(margin->end) - raw(address));
    std::ranges::fill(into.first(size), std::byte{});
    return size;
  }

  size_t read_from_binary(Address address, std::span<std::byte> into) {
    const auto mapping = std::ranges::upper_bound(
        dump_.mappings, address, {}, [](const Mapping& each) { return each.range.end; });
    if (mapping == dump_.mappings.end() || !mapping->range.contains(address) ||
        !is_as_in_its_file(*mapping))
      return 0;
    const auto path = binaries_.local_paths.find(mapping->file);
    if (path == binaries_.local_paths.end()) return 0;
    // A process may have more libraries than we may have open files.
    if (std::exchange(open_path_, path->second) != path->second) open_ = RecordFile(open_path_);
    into = into.first(std::min<uint64_t>(into.size(), raw(mapping->range.end) - raw(address)));
    const size_t got =
        open_.read(mapping->offset + (raw(address) - raw(mapping->range.start)), into);
    // A file's last page is mapped whole.
    const size_t padded = std::min<size_t>(
        into.size(), raw(dump_.architecture.round_up_to_page(address + got)) - raw(address));
    if (got == 0) return 0;
    std::ranges::fill(into.subspan(got, padded - got), std::byte{});
    return padded;
  }

  bool is_as_in_its_file(const Mapping& mapping) const {
    const bool may_be_lost = dump_.intended_size > dump_.file.size() || !dump_.omits_only_unchanged;
    return !(may_be_lost && mapping.writable);
  }

  Dump dump_;
  dump::Binaries binaries_;
  std::string zero_page_;
  std::string open_path_;
  RecordFile open_;
};

}  // namespace

Result<std::unique_ptr<Target>> open_dump(const std::string& path, const BinarySearch& search) {
  Result<Dump> dump = dump::read_dump(path);
  if (!dump) return fail(dump.error());
  if (!dump->lists_files) dump::rebuild_file_list(*dump, search);
  Result<dump::Binaries> binaries = dump::Binaries::find(*dump, search);
  if (!binaries) return fail(binaries.error());
  return std::unique_ptr<Target>(
      std::make_unique<DumpedProcess>(std::move(*dump), std::move(*binaries)));
}

}  // namespace unpin
