#include "analysis/host/host_lines.h"

#include <array>

#include "base/text.h"

namespace unpin {
namespace {

struct LinePlan {
  std::string_view id;  // its parent's, and then a slash
  std::string_view label;
  std::string_view source;
  bool is_always_listed = false;
};

constexpr auto kLinePlans = std::to_array<LinePlan>({
    {"buffers", "Buffers of tensors and arrays", "heap, pagemap", true},
    {"python", "Python", "heap, pagemap", true},
    {"python/objects", "Objects", "heap, pagemap", true},
    {"python/free", "Free in its arenas", "heap, pagemap", true},
    {"malloc", "malloc", "allocator, pagemap", true},
    {"malloc/used", "In use", "allocator, pagemap", true},
    {"malloc/used/objects", "Held by Python objects", "search"},
    {"malloc/used/libraries", "Held by libraries' variables", "search"},
    {"malloc/used/other", "Held by threads and the interpreter", "search"},
    {"malloc/used/bookkeeping", "The allocator's own tables", "allocator"},
    {"malloc/leaked", "Leaked: nothing points at it", "search", true},
    {"malloc/free", "Free, but not returned", "allocator, pagemap", true},
    {"malloc/free/glibc", "In glibc's heaps", "allocator"},
    {"malloc/free/thread_tops", "At the ends of glibc's arenas for threads", "allocator"},
    {"malloc/free/jemalloc", "In jemalloc", "allocator"},
    {"malloc/free/tcmalloc", "In tcmalloc", "allocator"},
    {"malloc/free/mimalloc", "In mimalloc", "allocator"},
    {"anonymous", "Other anonymous mappings", "pagemap", true},
    {"anonymous/objects", "Held by Python objects", "search"},
    {"anonymous/code", "Generated code", "smaps"},
    {"anonymous/leaked", "Leaked: nothing points at it", "sampler, search"},
    {"anonymous/ownerless", "Of no known owner", "pagemap"},
    {"variables", "Libraries' variables", "pagemap"},
    {"stacks", "Stacks of threads", "pagemap", true},
    {"shared", "Shared memory", "smaps", true},
    {"files", "Mapped files, which the kernel can drop", "smaps", true},
    {"files/libraries", "Libraries", "smaps"},
    {"files/data", "Data", "smaps"},
    {"devices", "Mapped devices", "smaps"},
    {"copied", "Copied from the parent since the fork", "pagemap", true},
});

bool is_at_or_under(std::string_view id, std::string_view above) {
  return id.starts_with(above) && (id.size() == above.size() || id[above.size()] == '/');
}

void add_cgroup(const CgroupUse& cgroup, std::vector<BreakdownLine>& lines) {
  // The kernel's figures are not of one instant, and its page cache may include shared memory.
  uint64_t rest = cgroup.used;
  lines.push_back(
      {"cgroup", "The cgroup, of its limit of " + format_bytes(cgroup.limit), 0, rest, "cgroup"});
  const auto add = [&](const char* id, const char* label, uint64_t bytes) {
    lines.push_back({id, label, 1, std::min(bytes, rest), "cgroup"});
    rest -= std::min(bytes, rest);
  };
  add("cgroup/anonymous", "Anonymous memory of all its processes", cgroup.anonymous);
  add("cgroup/shared", "Shared memory", cgroup.shared);
  add("cgroup/cache", "Page cache, which goes before anything is killed", cgroup.file_cache);
  add("cgroup/kernel", "The kernel's own", rest);
}

}  // namespace

std::string_view line_of(const HostSummary::Part& part) {
  constexpr auto kFreeLines =
      std::to_array<std::string_view>({"malloc/free/glibc", "malloc/free/jemalloc",
                                       "malloc/free/tcmalloc", "malloc/free/mimalloc"});
  if (part.is_copied) return "copied";
  switch (part.use) {
    case HostUse::Buffers: return "buffers";
    case HostUse::PythonObjects: return "python/objects";
    case HostUse::PythonFree: return "python/free";
    case HostUse::HeldByObjects: return "malloc/used/objects";
    case HostUse::HeldByLibrary: return "malloc/used/libraries";
    case HostUse::HeldOtherwise: return "malloc/used/other";
    case HostUse::Bookkeeping: return "malloc/used/bookkeeping";
    case HostUse::Leaked: return "malloc/leaked";
    case HostUse::Free: return kFreeLines[raw(part.allocator)];
    case HostUse::FreeInThreadTop: return "malloc/free/thread_tops";
    case HostUse::MappedByObjects: return "anonymous/objects";
    case HostUse::GeneratedCode: return "anonymous/code";
    case HostUse::LeakedMapping: return "anonymous/leaked";
    case HostUse::LibraryData: return "variables";
    case HostUse::Stacks: return "stacks";
    case HostUse::Shared: return "shared";
    case HostUse::Library: return "files/libraries";
    case HostUse::File: return "files/data";
    case HostUse::Device: return "devices";
    case HostUse::Anonymous: break;
  }
  return "anonymous/ownerless";
}

uint64_t unexplained_bytes(const HostSummary& summary) {
  uint64_t explained = summary.foreign_bytes;
  for (const HostSummary::Part& part : summary.parts) explained += part.bytes;
  return summary.totals.resident_bytes - std::min(summary.totals.resident_bytes, explained);
}

std::vector<BreakdownLine> host_lines(const HostSummary& summary) {
  const HostTotals& totals = summary.totals;
  std::vector<BreakdownLine> lines{
      {"resident",
       summary.is_proportional ? "Resident in all, each page once (Pss)" : "Resident (Rss)", 0,
       totals.resident_bytes, totals.is_from_kernel != 0 ? "smaps" : "dump"}};
  for (const LinePlan& plan : kLinePlans) {
    uint64_t bytes = 0;
    for (const HostSummary::Part& part : summary.parts)
      bytes += is_at_or_under(line_of(part), plan.id) ? part.bytes : 0;
    const bool is_unknown = plan.id == "malloc/leaked" && totals.was_searched == 0;
    if (bytes == 0 && !plan.is_always_listed) continue;
    lines.push_back({std::string(plan.id), std::string(plan.label),
                     static_cast<uint32_t>(1 + std::ranges::count(plan.id, '/')),
                     is_unknown ? std::nullopt : std::optional(bytes), std::string(plan.source)});
  }
  const auto add = [&](const char* id, const char* label, uint32_t depth, uint64_t bytes,
                       const char* source) {
    if (bytes != 0) lines.push_back({id, label, depth, bytes, source});
  };
  add("foreign", "Processes that run no Python", 1, summary.foreign_bytes, "smaps");
  add("unexplained", "Unexplained", 1, unexplained_bytes(summary), "difference");
  add("swapped", "In swap", 0, totals.swapped_bytes, "smaps");
  add("unmapped", "Shared memory that is open, but not mapped in", 0, totals.unmapped_shared_bytes,
      "descriptors");
  if (totals.cgroup.limit != 0) add_cgroup(totals.cgroup, lines);
  return lines;
}

BreakdownChange compare_hosts(const HostState& before, const HostState& after) {
  const std::vector<BreakdownLine> earlier = host_lines(summarise_host(before));
  const std::vector<BreakdownLine> later = host_lines(summarise_host(after));
  const auto bytes_in = [](const std::vector<BreakdownLine>& lines, const std::string& id) {
    const auto same = std::ranges::find(lines, id, &BreakdownLine::id);
    return same == lines.end() ? std::optional<uint64_t>(0) : same->bytes;
  };
  BreakdownChange change{unite(earlier, later)};
  for (BreakdownLine& line : change.lines) {
    change.before.push_back(bytes_in(earlier, line.id));
    line.bytes = bytes_in(later, line.id);
  }
  return change;
}

}  // namespace unpin
