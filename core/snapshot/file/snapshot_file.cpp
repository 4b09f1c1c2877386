#include "snapshot/file/snapshot_file.h"

#include <fmt/format.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/huge_pages.h"
#include "base/parallel.h"
#include "base/text.h"
#include "snapshot/file/column_codec.h"
#include "snapshot/file/gpu_section.h"
#include "snapshot/file/migration.h"
#include "snapshot/host_state.h"
#include "snapshot/timeline.h"
#include "snapshot/validate.h"

namespace unpin {
namespace {

constexpr std::string_view kMagic = "\x89UNPIN\r\n";
constexpr uint32_t kVersion = 2;
constexpr uint32_t kLargestRecord = 256;
constexpr uint32_t kMostSections = 1024;
// A heap of 100 million objects unpacks to about 5 GiB.
constexpr uint64_t kMostBytes = uint64_t{32} << 30U;
constexpr uint64_t kLargestJson = uint64_t{64} << 20U;
constexpr std::string_view kRetake = "Copy it again, or take a new one with `unpin snapshot`.";

struct FileHeader {
  std::array<char, 8> magic{};
  uint32_t version = kVersion;
  uint32_t sections = 0;
  uint64_t file_size = 0;
};

struct SectionHeader {
  std::array<char, 16> name{};
  uint32_t record_size = 0;
  Filter filter = Filter::Planes;
  uint64_t records = 0;
  uint64_t packed_size = 0;
};

struct Section {
  SectionHeader header;
  std::string_view packed;
};

/// The one list of what a file holds, for both writing and reading.
template <typename AnySnapshot, typename Visit>
void for_each_column(AnySnapshot& s, Visit visit) {
  using enum Filter;
  visit("string.bytes", s.strings.bytes, Planes);
  visit("string.ends", s.strings.ends.values(), DeltaPlanes);
  visit("node.address", s.address.values(), DeltaPlanes);
  visit("node.class", s.class_of.values(), Planes);
  visit("node.owners", s.owners.values(), Planes);
  visit("node.size", s.size.values(), Planes);
  visit("node.detail", s.detail.values(), Planes);
  visit("node.flags", s.flags.values(), Planes);
  visit("node.edges_end", s.edges_end.values(), DeltaPlanes);
  visit("edge.target", s.target.values(), DeltaPlanes);
  visit("edge.label", s.label_of.values(), Planes);
  visit("classes", s.classes.values(), Planes);
  visit("ancestors", s.ancestors, Planes);
  visit("labels", s.labels.values(), Planes);
  visit("scopes", s.scopes.values(), Planes);
  visit("sites", s.sites, Planes);
  visit("ephemerons", s.ephemerons, Planes);
  visit("buffers", s.buffers, Planes);
  visit("tensors", s.tensors, Planes);
  visit("dimensions", s.dimensions, Planes);
}

/// The files of earlier releases have neither of these.
template <typename AnySnapshot, typename Visit>
void for_each_stack_column(AnySnapshot& s, Visit visit) {
  visit("stacks", s.stacks.values(), Filter::Planes);
  visit("running_frames", s.running_frames, Filter::Planes);
}

/// Any of these may be missing, and is then empty.
template <typename AnySnapshot, typename Visit>
void for_each_optional_column(AnySnapshot& s, Visit visit) {
  visit("indirect_sites", s.indirect_sites, Filter::Planes);
  visit("stores", s.stores, Filter::Planes);
  visit("payloads", s.payloads, Filter::Planes);
  visit("lost_counts", s.lost_counts, Filter::Planes);
  visit("allocations", s.allocations, Filter::Planes);
  visit("idle_variables", s.idle_variables, Filter::Planes);
}

/// A snapshot has all of these, or none.
template <typename AnyTimeline, typename Visit>
void for_each_timeline_column(AnyTimeline& timeline, Visit visit) {
  visit("peak.moment", timeline.moments, Filter::Planes);
  visit("peak.blocks", timeline.blocks, Filter::Planes);
  visit("peak.devices", timeline.other_devices, Filter::Planes);
}

/// A snapshot has all of these, or none.
template <typename AnyHostState, typename Visit>
void for_each_host_column(AnyHostState& host, Visit visit) {
  visit("host.totals", host.totals, Filter::Planes);
  visit("host.parts", host.parts, Filter::Planes);
  visit("host.groups", host.groups, Filter::Planes);
}

/// Only a snapshot with a `gpu` section has these.
template <typename AnyGpuState, typename Visit>
void for_each_gpu_column(AnyGpuState& gpu, Visit visit) {
  visit("gpu.segments", gpu.segments, Filter::Planes);
  visit("gpu.blocks", gpu.blocks, Filter::Planes);
}

/// Either of these may be missing, and is then empty.
template <typename AnyGpuState, typename Visit>
void for_each_optional_gpu_column(AnyGpuState& gpu, Visit visit) {
  visit("gpu.pinned", gpu.pinned_blocks, Filter::Planes);
  visit("gpu.trace", gpu.trace, Filter::Planes);
}

template <typename T>
void append(std::string& file, const T& value) {
  file.resize(file.size() + sizeof(T));
  std::memcpy(&file[file.size() - sizeof(T)], &value, sizeof(T));
}

/// Zero when too few bytes are left.
template <typename T>
T take(std::string_view& bytes) {
  T value{};
  if (bytes.size() < sizeof(T)) {
    bytes = {};
    return value;
  }
  std::memcpy(&value, &bytes.front(), sizeof(T));
  bytes.remove_prefix(sizeof(T));
  return value;
}

std::vector<char> encode_process(const ProcessInfo& process) {
  const std::string text = nlohmann::json{
      {"pid", process.pid},
      {"python", process.python},
      {"runtimes", process.runtimes},
      {"captured_at", process.captured_at},
      {"paused_microseconds", process.paused_microseconds},
      {"collector_enabled", process.collector_enabled},
      {"resident_bytes", process.resident_bytes},
      {"spare_bytes", process.spare_bytes},
      {"python_children", process.python_children},
      {"packages", process.packages},
      {"started_at_ms", process.started_at_ms},
      {"warnings",
       process.warnings}}.dump();
  return {text.begin(), text.end()};
}

bool decode_process(const std::vector<char>& text, ProcessInfo& process) {
  try {
    const auto json = nlohmann::json::parse(text);
    json.at("pid").get_to(process.pid);
    process.python = printable(json.at("python").get<std::string>());
    json.at("runtimes").get_to(process.runtimes);
    json.at("captured_at").get_to(process.captured_at);
    json.at("paused_microseconds").get_to(process.paused_microseconds);
    json.at("collector_enabled").get_to(process.collector_enabled);
    process.resident_bytes = json.value("resident_bytes", uint64_t{0});
    process.spare_bytes = json.value("spare_bytes", uint64_t{0});
    process.python_children = json.value("python_children", uint64_t{0});
    process.started_at_ms = json.value("started_at_ms", uint64_t{0});
    for (const auto& [name, version] : json.value("packages", decltype(process.packages)()))
      process.packages[printable(name)] = printable(version);
    json.at("warnings").get_to(process.warnings);
  } catch (const nlohmann::json::exception&) {
    return false;
  }
  for (auto* list : {&process.runtimes, &process.warnings}) {
    for (std::string& item : *list) item = printable(item);
  }
  return true;
}

Result<FileHeader> read_header(std::string_view file, std::string_view name) {
  if (file.starts_with("\177ELF") || file.starts_with("MDMP")) {
    return fail(fmt::format("{} is not an unpin snapshot.", name),
                "If it is a core file, put --core before it.");
  }
  if (file.empty() || !kMagic.starts_with(file.substr(0, kMagic.size()))) {
    return fail(
        fmt::format("{} is {}not an unpin snapshot.", name, file.empty() ? "empty, and " : ""),
        "Make one with `unpin snapshot --pid PID --output FILE.unpin`.");
  }
  const auto header = take<FileHeader>(file);
  if (header.version > kVersion) {
    return fail(fmt::format("{} has format version {}, and this unpin reads up to {}.", name,
                            header.version, kVersion),
                "Open it with a newer unpin. If there is none, the file is damaged.");
  }
  if (header.file_size > kMostBytes || header.sections > kMostSections) {
    return fail(fmt::format("{} is damaged: it claims more than {} or {}.", name,
                            format_bytes(kMostBytes), counted(kMostSections, "section")),
                std::string(kRetake));
  }
  return header;
}

std::optional<std::map<std::string, Section>> split_sections(std::string_view body,
                                                             uint32_t count) {
  std::map<std::string, Section> sections;
  for (; count > 0; --count) {
    const auto header = take<SectionHeader>(body);
    if (header.packed_size == 0 || header.packed_size > body.size()) return std::nullopt;
    sections[{header.name.begin(), std::ranges::find(header.name, '\0')}] = {
        header, body.substr(0, header.packed_size)};
    body.remove_prefix(header.packed_size);
  }
  return sections;
}

template <typename Record>
bool read_section(const Section& section, std::vector<Record>& records) {
  const SectionHeader& header = section.header;
  if (header.record_size == 0 || header.record_size > kLargestRecord || header.records >= kNone ||
      header.filter > Filter::DeltaPlanes ||
      unpacked_size(section.packed) != header.records * header.record_size) {
    return false;
  }
  return unpack_column(section.packed, header.record_size, header.filter, sizeof(Record),
                       [&](size_t count) {
                         reserve_in_huge_pages(records, count);
                         records.resize(count);
                         const auto bytes = std::as_writable_bytes(std::span(records));
                         std::ranges::fill(bytes, std::byte{});
                         return bytes;
                       });
}

/// Refuses, from the headers alone, what would not fit in memory once unpacked.
Result<> check_size(const std::map<std::string, Section>& sections, std::string_view name) {
  uint64_t total = 0;
  const auto add = [&]<typename Record>(const std::string& section, const std::vector<Record>&,
                                        Filter /*ours*/) {
    if (!sections.contains(section)) return;
    const SectionHeader& header = sections.at(section).header;
    total += std::min<uint64_t>(header.records, kNone) *
             std::clamp<uint64_t>(header.record_size, sizeof(Record), kLargestRecord);
  };
  const Snapshot columns;
  const GpuState gpu_columns;
  for_each_column(columns, add);
  for_each_stack_column(columns, add);
  for_each_optional_column(columns, add);
  for_each_gpu_column(gpu_columns, add);
  for_each_optional_gpu_column(gpu_columns, add);
  const HostState host_columns;
  for_each_host_column(host_columns, add);
  const Timeline timeline_columns;
  for_each_timeline_column(timeline_columns, add);
  if (total > kMostBytes) {
    return fail(fmt::format("{} would unpack to {}, and the limit is {}.", name,
                            format_bytes(total), format_bytes(kMostBytes)),
                "No real snapshot is that large. " + std::string(kRetake));
  }
  const auto installed = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
  if (total <= installed / 2) return {};
  return fail(fmt::format("{} would unpack to {}, and this machine has {} of memory.", name,
                          format_bytes(total), format_bytes(installed)),
              "Open it on a larger machine.");
}

}  // namespace

std::string encode_snapshot(const Snapshot& snapshot, Progress& progress) {
  struct Job {
    SectionHeader header;
    std::span<const std::byte> records;
    std::string packed{};
  };
  std::vector<Job> jobs;
  const auto add = [&]<typename Record>(std::string_view name, const std::vector<Record>& records,
                                        Filter filter) {
    static_assert(std::has_unique_object_representations_v<Record>,
                  "padding would put stray memory in the file");
    SectionHeader section{
        .record_size = sizeof(Record), .filter = filter, .records = records.size()};
    std::ranges::copy(name, section.name.begin());
    jobs.push_back({section, std::as_bytes(std::span(records))});
  };
  const std::vector<char> process = encode_process(snapshot.process);
  const std::vector<char> gpu =
      snapshot.gpu ? encode_gpu_section(*snapshot.gpu) : std::vector<char>();
  add("process", process, Filter::Planes);
  for_each_column(snapshot, add);
  for_each_stack_column(snapshot, add);
  for_each_optional_column(snapshot, add);
  if (snapshot.host) for_each_host_column(*snapshot.host, add);
  if (snapshot.timeline) for_each_timeline_column(*snapshot.timeline, add);
  if (snapshot.gpu) {
    add("gpu", gpu, Filter::Planes);
    for_each_gpu_column(*snapshot.gpu, add);
    for_each_optional_gpu_column(*snapshot.gpu, add);
  }
  const auto pack = [&](size_t index) {
    Job& job = jobs[index];
    job.packed = pack_column(job.records, job.header.record_size, job.header.filter);
    job.header.packed_size = job.packed.size();
  };
  in_parallel(jobs.size(), pack, progress, "writing the snapshot");

  std::string file(sizeof(FileHeader), '\0');
  for (const Job& job : jobs) {
    append(file, job.header);
    file += job.packed;
  }
  FileHeader header{.sections = static_cast<uint32_t>(jobs.size())};
  std::ranges::copy(kMagic, header.magic.begin());
  header.file_size = file.size() + sizeof(uint64_t);
  std::memcpy(file.data(), &header, sizeof header);
  append(file, uint64_t{XXH3_64bits(file.data(), file.size())});
  return file;
}

Result<Snapshot> decode_snapshot(std::string_view file, std::string_view name, Progress& progress) {
  const Result<FileHeader> header = read_header(file, name);
  if (!header) return fail(header.error());
  if (file.size() < std::max<uint64_t>(header->file_size, sizeof(FileHeader) + sizeof(uint64_t))) {
    return fail(fmt::format("{} is cut short, at {}.", name, counted(file.size(), "byte")),
                std::string(kRetake));
  }
  const auto damaged = [&](std::string_view how) {
    return fail(fmt::format("{} is damaged: {}.", name, how), std::string(kRetake));
  };
  const std::string_view checked = file.substr(0, file.size() - sizeof(uint64_t));
  std::string_view checksum = file.substr(checked.size());
  if (take<uint64_t>(checksum) != XXH3_64bits(checked.data(), checked.size()))
    return damaged("its checksum is wrong");
  const auto sections = split_sections(checked.substr(sizeof(FileHeader)), header->sections);
  if (!sections) return damaged("its sections do not fit it");
  if (const Result<> fits = check_size(*sections, name); !fits) return fail(fits.error());

  Snapshot snapshot;
  std::string unreadable;
  std::vector<std::pair<std::string, std::function<bool()>>> jobs;
  const auto read = [&](const std::string& name, auto& records, Filter /*ours*/) {
    jobs.emplace_back(name, [&sections, &records, name] {
      return sections->contains(name) && read_section(sections->at(name), records);
    });
  };
  const auto read_json = [&](const std::string& name) {
    std::vector<char> text;
    const auto found = sections->find(name);
    if (found != sections->end() && unpacked_size(found->second.packed) <= kLargestJson &&
        !read_section(found->second, text))
      text.clear();
    return text;
  };
  if (!decode_process(read_json("process"), snapshot.process)) unreadable = "process";
  for_each_column(snapshot, read);
  const bool has_stacks = sections->contains("stacks") || sections->contains("running_frames");
  if (has_stacks) for_each_stack_column(snapshot, read);
  const auto read_if_there = [&](const std::string& name, auto& records, Filter filter) {
    if (sections->contains(name)) read(name, records, filter);
  };
  for_each_optional_column(snapshot, read_if_there);
  if (sections->contains("host.totals")) {
    const auto host = std::make_shared<HostState>();
    for_each_host_column(*host, read);
    snapshot.host = host;
  }
  if (sections->contains("peak.moment")) {
    const auto timeline = std::make_shared<Timeline>();
    for_each_timeline_column(*timeline, read);
    snapshot.timeline = timeline;
  }
  if (sections->contains("gpu")) {
    const auto gpu = std::make_shared<GpuState>();
    if (!decode_gpu_section(read_json("gpu"), *gpu)) unreadable = "gpu";
    for_each_gpu_column(*gpu, read);
    for_each_optional_gpu_column(*gpu, read_if_there);
    snapshot.gpu = gpu;
  }
  std::vector<uint8_t> was_read(jobs.size());
  in_parallel(
      jobs.size(), [&](size_t index) { was_read[index] = jobs[index].second(); }, progress,
      "reading the snapshot");
  for (size_t index = 0; index < jobs.size(); ++index) {
    if (was_read[index] == 0) unreadable = jobs[index].first;
  }
  if (!unreadable.empty())
    return damaged(fmt::format("its section '{}' cannot be read", unreadable));
  escape_invisible_marks(snapshot.strings);
  if (const auto table = find_inconsistency(snapshot))
    return damaged(fmt::format("its {} are inconsistent", *table));
  if (!has_stacks) derive_stacks_from_node_order(snapshot);
  return snapshot;
}

Result<uint64_t> save_snapshot(const Snapshot& snapshot, const std::string& path,
                               Progress& progress) {
  const std::string file = encode_snapshot(snapshot, progress);
  return write_atomically(path, file, 0600).map([&] { return uint64_t{file.size()}; });
}

Result<Snapshot> load_snapshot(const std::string& path, Progress& progress) {
  const auto cannot_read = [&] {
    return fail(fmt::format("Cannot read {}: {}.", path, describe_errno(errno)),
                "Give the path of a .unpin file, or --pid PID for a running process.");
  };
  const File file = File::open_for_reading(path);
  std::string contents;
  if (!file.is_open() || !file.read_into(contents, sizeof(FileHeader))) return cannot_read();
  // A large file of another kind is refused before it is read; one byte more shows a tail.
  const Result<FileHeader> header = read_header(contents, path);
  if (!header) return fail(header.error());
  if (!file.read_into(contents, header->file_size - contents.size() + 1)) return cannot_read();
  return decode_snapshot(contents, path, progress);
}

std::vector<char> stored_bytes_of(const GpuState& gpu) {
  std::vector<char> bytes = encode_gpu_section(gpu);
  const auto append = [&](std::string_view name, const auto& records, Filter) {
    const auto* first = reinterpret_cast<const char*>(records.data());
    bytes.insert(bytes.end(), name.begin(), name.end());
    bytes.insert(bytes.end(), first, first + std::span(records).size_bytes());
  };
  for_each_gpu_column(gpu, append);
  for_each_optional_gpu_column(gpu, append);
  return bytes;
}

}  // namespace unpin
