#include <fmt/format.h>

#include <map>

#include "base/text.h"
#include "capture/dump/dump.h"
#include "capture/target/proc_files.h"

// The container is Microsoft's, and the streams that hold files of /proc are Breakpad's.
namespace unpin::dump {
namespace {

using platform::kWord;

enum Stream : uint32_t {
  kThreads = 3,
  kMemory = 5,
  kSystem = 7,
  kLargeMemory = 9,
  kMiscellany = 15,
  kAuxiliaryVector = 0x47670008,
  kMaps = 0x47670009,
};

struct Location {
  uint32_t size, offset;
};

struct Header {
  uint32_t magic, version, streams, directory;
};

struct DirectoryEntry {
  uint32_t stream;
  Location location;
};

struct MemoryEntry {
  Address start;
  Location contents;
};

struct LargeMemoryEntry {
  Address start;
  uint64_t size;
};

struct ThreadEntry {
  uint32_t id, suspensions, priority_class, priority;
  Address environment;
  MemoryEntry stack;
  Location context;
};

constexpr uint64_t kMostStreams = 4096, kMostThreads = 65536, kLargestContext = 2048;

/// A list starts with its length, in 4 bytes or padded to 8.
template <typename Entry>
std::vector<Entry> read_list(const Dump& dump, Location list, uint64_t most) {
  const uint64_t count = list.size == 0 ? 0 : dump.file.record<uint32_t>(list.offset);
  const uint64_t header = list.size == kWord + count * sizeof(Entry) ? kWord : sizeof(uint32_t);
  if (count > most) return {};
  std::vector<Entry> entries = dump.file.records<Entry>(list.offset + header, count);
  if (entries.size() != count) entries.clear();
  return entries;
}

void read_threads(Dump& dump, Location list) {
  const uint32_t stack_pointer_index = dump.architecture.minidump.stack_pointer;
  uint64_t room = dump.file.size();
  for (const ThreadEntry& thread : read_list<ThreadEntry>(dump, list, kMostThreads)) {
    const uint64_t size = std::min<uint64_t>({thread.context.size, kLargestContext, room});
    room -= size;
    std::vector<Address> values = dump.file.records<Address>(thread.context.offset, size / kWord);
    if (values.size() <= stack_pointer_index) return dump.threads.clear();
    const Address stack_pointer = values[stack_pointer_index];
    dump.threads.push_back({thread.id, stack_pointer, std::move(values)});
  }
}

/// LLDB saves only the live part of a stack.
void drop_dead_stacks(Dump& dump) {
  for (const Registers& thread : dump.threads) {
    const Address live = thread.stack_pointer - dump.architecture.red_zone;
    const auto stack = std::ranges::upper_bound(
        dump.mappings, live, {}, [](const Mapping& mapping) { return mapping.range.end; });
    if (stack == dump.mappings.end() || !stack->range.contains(live) || !stack->file.empty())
      continue;
    stack->range.start = dump.architecture.page_of(live);
    dump.stack_margins.push_back({stack->range.start, live});
  }
  std::ranges::sort(dump.stack_margins, {}, &AddressRange::end);
}

/// {count, offset of the first's contents}, then the entries; the contents follow each other.
void read_large_memory(Dump& dump, Location list, std::string_view maps) {
  if (list.size == 0) return;
  const uint64_t count = std::min(dump.file.record<uint64_t>(list.offset), kMostMappings);
  auto offset = dump.file.record<uint64_t>(list.offset + kWord);
  const auto entries = dump.file.records<LargeMemoryEntry>(list.offset + 2 * kWord, count);
  uint64_t end = offset;
  for (const LargeMemoryEntry& entry : entries) end += entry.size;
  // LLDB 22 lists a page of [vvar] that it could not read, and writes nothing for it.
  const std::string_view before_vvar = maps.substr(0, maps.find("[vvar]"));
  const std::string_view vvar = before_vvar.substr(before_vvar.rfind('\n') + 1);
  for (const auto& [start, size] : entries) {
    if (end - size == dump.file.size() && vvar.starts_with(fmt::format("{:x}-", raw(start))))
      continue;
    dump.extents.push_back({{start, start + size}, offset});
    offset += size;
  }
}

}  // namespace

Result<> read_minidump(Dump& dump, std::span<const Architecture> known) {
  const auto header = dump.file.record<Header>(0);
  if (header.streams > kMostStreams)
    return dump.damaged(fmt::format("it has over {} streams", format_count(kMostStreams)));
  std::map<uint32_t, Location> streams;
  for (const auto& [stream, location] :
       dump.file.records<DirectoryEntry>(header.directory, header.streams)) {
    streams[stream] = location;
    dump.intended_size = std::max(dump.intended_size, uint64_t{location.offset} + location.size);
  }
  const auto text_of = [&](Stream stream) {
    return dump.file.text(streams[stream].offset, streams[stream].size);
  };
  dump.omits_only_unchanged = false;
  dump.pid = record_at<uint32_t>(text_of(kMiscellany), kWord);
  const auto processor = dump.file.record<uint16_t>(streams[kSystem].offset);
  for (const Architecture& architecture : known) {
    if (architecture.minidump.processor == processor) dump.architecture = architecture;
  }
  dump.take_auxiliary_vector(text_of(kAuxiliaryVector));
  const std::string maps = text_of(kMaps);
  dump.mappings = parse_maps(maps);
  read_threads(dump, streams[kThreads]);
  drop_dead_stacks(dump);
  for (const auto& [start, contents] :
       read_list<MemoryEntry>(dump, streams[kMemory], kMostMappings))
    dump.extents.push_back({{start, start + contents.size}, contents.offset});
  read_large_memory(dump, streams[kLargeMemory], maps);

  if (dump.mappings.size() > kMostMappings)
    return dump.damaged(fmt::format("it has over {} mappings", format_count(kMostMappings)));
  if (!dump.mappings.empty() && !dump.extents.empty()) return {};
  if (streams.empty() || dump.intended_size > dump.file.size() || header.streams == 0) {
    return fail(fmt::format("{} is cut short, at {}, and has lost the list of its memory.",
                            dump.name, format_bytes(dump.file.size())),
                "Copy it again, or take a new one.");
  }
  return fail(fmt::format("{} does not list the memory of a Linux process.", dump.name),
              "Take it with `process save-core --style=full` in LLDB 19 or later, on the machine "
              "of the process; or use gcore.");
}

}  // namespace unpin::dump
