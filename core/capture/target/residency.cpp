#include "capture/target/residency.h"

#include <sys/stat.h>

#include <charconv>
#include <filesystem>
#include <set>

#include "capture/target/page_map.h"
#include "capture/target/proc_files.h"
#include "capture/target/ranges.h"

namespace unpin {
namespace {

using Backing = ResidentMapping::Backing;
using DeviceNumbers = std::set<std::pair<uint64_t, uint64_t>>;

uint64_t leading_number(std::string_view text, int base) {
  uint64_t value = 0;
  std::from_chars(text.begin(), text.end(), value, base);
  return value;
}

std::pair<uint64_t, uint64_t> number_pair(std::string_view text, char separator, int base) {
  return {leading_number(text, base), leading_number(text.substr(text.find(separator) + 1), base)};
}

DeviceNumbers tmpfs_devices(pid_t pid) {
  DeviceNumbers devices;
  const std::string mounts = read_or_empty(proc_path(pid, "mountinfo"));
  for (const absl::string_view each : absl::StrSplit(mounts, '\n')) {
    const std::vector<std::string> fields = absl::StrSplit(each, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (fields.end() - dash > 1 && dash - fields.begin() > 2 && dash[1] == "tmpfs")
      devices.insert(number_pair(fields[2], ':', 10));
  }
  return devices;
}

/// The kernel's own tmpfs is mounted nowhere, so its files are known by these names.
bool is_kernels_shared_memory(std::string_view name) {
  return std::ranges::any_of(
      std::to_array<std::string_view>({"/dev/zero", "/memfd:", "/SYSV", "[anon_shmem:"}),
      [&](std::string_view start) { return name.starts_with(start); });
}

std::string_view take_word(std::string_view& line) {
  const std::string_view word = line.substr(0, line.find(' '));
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(' ', word.size())));
  return word;
}

/// A mapping with the figures that only this file needs.
struct Listed : ResidentMapping {
  bool is_guard = false;
  uint64_t shared_bytes = 0;
};

Listed parse_heading(std::string_view line, const DeviceNumbers& tmpfs) {
  constexpr uint64_t kLargestGuard = uint64_t{64} << 10U;
  const auto [start, end] = number_pair(take_word(line), '-', 16);
  const std::string_view access = take_word(line);
  take_word(line);
  const bool is_on_tmpfs = tmpfs.contains(number_pair(take_word(line), ':', 16));
  take_word(line);
  Listed mapping;
  mapping.range = {Address{start}, Address{std::max(start, end)}};
  mapping.name = line;
  mapping.is_executable = access.find('x') != std::string_view::npos;
  mapping.is_guard = access == "---p" && line.empty() && end - start <= kLargestGuard;
  if (!is_plain_memory(line)) {
    mapping.backing = line.starts_with('[') ? Backing::File : Backing::Device;
  } else if (is_on_tmpfs || is_kernels_shared_memory(line)) {
    mapping.backing = Backing::SharedMemory;
  } else if (line.starts_with('/')) {
    mapping.backing = Backing::File;
  }
  return mapping;
}

void parse_figure(std::string_view line, Listed& mapping, Residency& residency) {
  const std::string_view name = take_word(line);
  const uint64_t bytes = leading_number(line, 10) * 1024;
  if (name == "Rss:") mapping.resident_bytes = bytes;
  if (name == "Pss:") mapping.proportional_bytes = bytes;
  if (name == "Anonymous:") mapping.anonymous_bytes = bytes;
  if (name == "Shared_Clean:" || name == "Shared_Dirty:") mapping.shared_bytes += bytes;
  if (name == "Swap:") residency.swapped_bytes += bytes;
  if (name == "LazyFree:") residency.lazy_free_bytes += bytes;
}

std::vector<Listed> parse_smaps(std::string_view smaps, const DeviceNumbers& tmpfs,
                                Residency& residency) {
  std::vector<Listed> listed;
  while (!smaps.empty()) {
    const std::string_view line = smaps.substr(0, smaps.find('\n'));
    smaps.remove_prefix(std::min(smaps.size(), line.size() + 1));
    if (line.empty()) continue;
    // The names of figures are capitalised, and addresses are in lower case.
    if (absl::ascii_isupper(line.front())) {
      if (!listed.empty()) parse_figure(line, listed.back(), residency);
      continue;
    }
    Listed mapping = parse_heading(line, tmpfs);
    mapping.follows_guard =
        !listed.empty() && listed.back().is_guard && listed.back().range.end == mapping.range.start;
    listed.push_back(std::move(mapping));
  }
  return listed;
}

/// The process that this one was forked from, if it still has the same program.
std::optional<pid_t> forked_from(pid_t pid) {
  const auto parent =
      static_cast<pid_t>(proc_number(read_or_empty(proc_path(pid, "status")), "PPid"));
  std::error_code ignored;
  const bool is_same =
      is_forked_copy(pid) &&
      std::filesystem::equivalent(proc_path(pid, "exe"), proc_path(parent, "exe"), ignored);
  return is_same ? std::optional(parent) : std::nullopt;
}

std::vector<ResidentRun> with_copies_marked(std::span<const ResidentRun> runs,
                                            std::span<const AddressRange> of_parent) {
  std::vector<ResidentRun> marked;
  for (ResidentRun run : runs) {
    for (const AddressRange& copy : parts_within(run.range, of_parent)) {
      if (!run.is_exclusive) break;
      if (copy.start != run.range.start) marked.push_back({{run.range.start, copy.start}});
      marked.push_back({copy, true, true});
      run.range.start = copy.end;
    }
    if (run.range.size() != 0) marked.push_back(run);
  }
  return marked;
}

bool find_runs(PageMap& pages, Listed& mapping) {
  std::vector<AddressRange> touched;
  if (!pages.add_touched(mapping.range, touched,
                         PageMap::Anonymous{mapping.backing == Backing::Anonymous}))
    return false;
  const bool is_all_exclusive =
      mapping.shared_bytes == 0 && total_size(touched) == mapping.anonymous_bytes;
  uint64_t exclusive = 0, others = 0;
  for (const AddressRange& range : touched) {
    if (is_all_exclusive) {
      mapping.runs.push_back({range});
    } else if (!pages.add_resident(range, mapping.runs)) {
      return false;
    }
  }
  for (const ResidentRun& run : mapping.runs)
    (run.is_exclusive ? exclusive : others) += run.range.size();
  const auto share = [](uint64_t whole, uint64_t known, uint64_t pages) {
    const auto rest = static_cast<double>(whole - std::min(whole, known));
    return pages == 0 ? 1 : std::min(1.0, rest / static_cast<double>(pages));
  };
  mapping.resident_share = share(mapping.anonymous_bytes, exclusive, others);
  mapping.proportional_share =
      mapping.resident_share * share(mapping.proportional_bytes,
                                     mapping.resident_bytes - mapping.shared_bytes,
                                     mapping.shared_bytes);
  return true;
}

/// Spreads a mapping's resident bytes evenly over it.
void estimate_runs(Listed& mapping) {
  mapping.runs = {{.range = mapping.range, .is_exclusive = false}};
  mapping.resident_share = mapping.proportional_share =
      static_cast<double>(mapping.anonymous_bytes) / static_cast<double>(mapping.range.size());
}

}  // namespace

uint64_t Residency::bytes_in(AddressRange range) const {
  const auto overlap = [&](AddressRange other) {
    return raw(std::clamp(other.end, range.start, range.end)) -
           raw(std::clamp(other.start, range.start, range.end));
  };
  uint64_t bytes = 0;
  auto mapping = std::ranges::upper_bound(mappings, range.start, {},
                                          [](const auto& each) { return each.range.end; });
  for (; mapping != mappings.end() && mapping->range.start < range.end; ++mapping) {
    bytes += std::min(mapping->resident_bytes - mapping->anonymous_bytes, overlap(mapping->range));
    auto run = std::ranges::upper_bound(mapping->runs, range.start, {},
                                        [](const auto& each) { return each.range.end; });
    for (; run != mapping->runs.end() && run->range.start < range.end; ++run)
      bytes += overlap(run->range);
  }
  return bytes;
}

std::vector<AddressRange> Residency::unshared() const {
  std::vector<AddressRange> ranges;
  for (const ResidentMapping& mapping : mappings) {
    if (is_from_kernel && !is_estimated && swapped_bytes == 0 &&
        mapping.proportional_bytes == mapping.resident_bytes)
      ranges.push_back(mapping.range);
  }
  return joined(ranges);
}

std::optional<Residency> read_residency(pid_t pid, uint64_t page_size) {
  Residency residency{.is_from_kernel = true};
  PageMap pages(pid, page_size, PageMap::kMostListedInAPause);
  residency.is_estimated = !pages.exists();
  std::optional<PageMap> parents;
  if (const std::optional<pid_t> parent = forked_from(pid))
    parents.emplace(*parent, page_size, PageMap::kMostListedInAPause);
  for (Listed& mapping :
       parse_smaps(read_or_empty(proc_path(pid, "smaps")), tmpfs_devices(pid), residency)) {
    if (mapping.backing == Backing::SharedMemory) residency.shared_memory.push_back(mapping.range);
    if (mapping.resident_bytes == 0) continue;
    mapping.anonymous_bytes = std::min(mapping.anonymous_bytes, mapping.resident_bytes);
    // Pages that cannot be listed have no run, and so show as unexplained.
    if (mapping.anonymous_bytes != 0 && !find_runs(pages, mapping)) mapping.runs.clear();
    if (mapping.anonymous_bytes != 0 && residency.is_estimated) estimate_runs(mapping);
    std::vector<AddressRange> of_parent;
    if (parents && !mapping.runs.empty() && parents->add_touched(mapping.range, of_parent))
      mapping.runs = with_copies_marked(mapping.runs, of_parent);
    residency.mappings.push_back(std::move(static_cast<ResidentMapping&>(mapping)));
  }
  return residency.mappings.empty() ? std::nullopt : std::optional(std::move(residency));
}

Residency assume_residency(Target& target, std::span<const Mapping> mappings) {
  constexpr uint64_t kLargest = uint64_t{512} << 30U;
  Residency residency;
  for (const Mapping& mapping : mappings) {
    if (!mapping.writable || mapping.range.size() > kLargest) continue;
    ResidentMapping& resident = residency.mappings.emplace_back(ResidentMapping{
        mapping.range, mapping.file.empty() ? Backing::Anonymous : Backing::File, mapping.file});
    for (const AddressRange& range : target.touched_pages(mapping.range)) {
      resident.runs.push_back({range});
      resident.anonymous_bytes += range.size();
    }
    resident.resident_bytes = resident.proportional_bytes = resident.anonymous_bytes;
  }
  return residency;
}

uint64_t open_shared_memory(pid_t pid) {
  constexpr uint64_t kBlockSize = 512;
  std::set<std::pair<dev_t, ino_t>> seen;
  uint64_t bytes = 0;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(proc_path(pid, "fd"), error), end;
       !error && entry != end; entry.increment(error)) {
    std::error_code ignored;
    const std::string file = std::filesystem::read_symlink(entry->path(), ignored);
    // Asking about any other file could wait for ever on a server that is gone.
    struct stat status{};
    if ((file.starts_with("/dev/shm/") || file.starts_with("/memfd:")) &&
        ::stat(entry->path().c_str(), &status) == 0 &&
        seen.emplace(status.st_dev, status.st_ino).second)
      bytes += static_cast<uint64_t>(status.st_blocks) * kBlockSize;
  }
  return bytes;
}

}  // namespace unpin
