#include "report/text/host_text.h"

#include <fmt/format.h>

#include "base/text.h"
#include "report/host_wording.h"
#include "report/text/breakdown_text.h"

namespace unpin {
namespace {

void add_causes(Page& page, const HostReport& report) {
  page.line();
  if (report.causes.empty()) page.line(page.paint(kGreen, kNothingAbnormal));
  for (size_t index = 0; index < report.causes.size(); ++index) {
    const HostCause& cause = report.causes[index];
    page.line(
        fmt::format("{} {}", page.paint(kRed, fmt::format("Cause {}:", index + 1)), cause.summary));
    add_prose(page, "Remedy: " + cause.remedy);
  }
}

void add_host_holders(Page& page, const HostReport& report) {
  bool is_first = true;
  for (const BreakdownLine& line : report.lines) {
    bool has_title = false;
    for (const HostHolder& holder : report.holders) {
      if (holder.line != line.id) continue;
      if (std::exchange(is_first, false))
        page.line("\n" + page.paint(kBold, "Largest holders") +
                  page.paint(kDim, " " + std::string(kHoldersNote)));
      if (!std::exchange(has_title, true)) page.line("  " + path_of(report.lines, line));
      page.line(fmt::format("{:>14}  {}", format_bytes(holder.bytes), describe_holder(holder)));
    }
  }
}

void add_members(Page& page, const HostReport& report) {
  constexpr std::string_view kRow = "{:>12}  {:>10}  {:>8}  {}";
  if (report.members.empty()) return;
  page.line();
  page.line(page.paint(kDim, fmt::format(kRow, "PSS", "RSS", "PID", "PROCESS")));
  for (const HostReport::Member& member : report.members) {
    page.line(fmt::format(kRow, format_bytes(member.proportional_bytes),
                          format_bytes(member.resident_bytes), member.pid, member.name));
  }
}

}  // namespace

std::string to_text(const Snapshot& snapshot, const HostReport& report, TextStyle style) {
  Page page(snapshot, style);
  page.heading();
  add_causes(page, report);
  page.line();
  add_lines(page, lines_worth_showing(report.lines));
  page.line();
  for (const std::string& remark : remarks_on(report)) add_prose(page, remark);
  add_members(page, report);
  add_host_holders(page, report);
  page.warnings(report.warnings);
  return page.take();
}

void write_host_change(Page& page, const BreakdownChange& change) {
  constexpr uint64_t kLeastShown = uint64_t{1} << 20U;
  BreakdownChange shown;
  // From the back, so that the lines above one that is shown are known to be needed.
  uint32_t needed_above = 0;
  for (size_t index = change.lines.size(); index-- > 0;) {
    const BreakdownLine& line = change.lines[index];
    const uint64_t now = line.bytes.value_or(0), before = change.before[index].value_or(0);
    // A cgroup's figures move with every other process in it.
    if (line.source == "cgroup" ||
        (line.depth >= needed_above && std::max(now, before) - std::min(now, before) < kLeastShown))
      continue;
    needed_above = line.depth;
    shown.lines.insert(shown.lines.begin(), line);
    shown.before.insert(shown.before.begin(), change.before[index]);
  }
  const auto is_news = [](const BreakdownLine& line) {
    return line.depth != 0 && line.id != "buffers";
  };
  if (std::ranges::none_of(shown.lines, is_news)) return;
  page.line();
  page.line(page.paint(kBold, "Host memory") +
            " at the last step, where it moved since the warm-up");
  add_change(page, shown);
}

}  // namespace unpin
