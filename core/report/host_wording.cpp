#include "report/host_wording.h"

#include <fmt/format.h>

#include "base/text.h"

namespace unpin {

std::vector<BreakdownLine> lines_worth_showing(std::vector<BreakdownLine> lines) {
  constexpr uint64_t kLeastShown = uint64_t{64} << 10U;
  std::erase_if(lines,
                [](const BreakdownLine& line) { return line.bytes && *line.bytes < kLeastShown; });
  return lines;
}

bool is_under_a_cause(const HostReport& report, const std::string& line) {
  return std::ranges::any_of(report.causes, [&](const HostCause& cause) {
    return (line + "/").starts_with(cause.line + "/");
  });
}

std::string path_of(std::span<const BreakdownLine> lines, const BreakdownLine& line) {
  std::string path;
  for (const BreakdownLine& above : lines) {
    if (line.id.starts_with(above.id + "/")) path += above.label + " › ";
  }
  return path + line.label;
}

std::string describe_holder(const HostHolder& holder) {
  if (holder.count < 2) return holder.label;
  std::string_view unit = "blocks";
  if (holder.line == "buffers") unit = "buffers";
  if (holder.line == "python/objects") unit = "entries";
  if (holder.line == "shared") unit = "segments";
  if (holder.line == "stacks") unit = "threads, at the average size";
  return fmt::format("{} · {} {}", holder.label, format_count(holder.count), unit);
}

std::vector<std::string> remarks_on(const HostReport& report) {
  std::vector<std::string> remarks{
      fmt::format("malloc_trim(0) would return {}.", format_bytes(report.trim_frees_bytes))};
  if (report.lazy_free_bytes != 0) {
    remarks.push_back(fmt::format(
        "{} has been given up with MADV_FREE: it counts as resident until the kernel needs it.",
        format_bytes(report.lazy_free_bytes)));
  }
  return remarks;
}

}  // namespace unpin
