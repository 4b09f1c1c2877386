#include "report/text/gpu_text.h"

#include <fmt/format.h>

#include "base/text.h"
#include "report/gpu_wording.h"
#include "report/growth_wording.h"
#include "report/text/breakdown_text.h"
#include "report/text/peak_text.h"

namespace unpin {
namespace {

void add_holders(Page& page, const DeviceAccount& account) {
  if (account.holders.empty()) return;
  page.line();
  page.line(fmt::format("  Largest holders, with their share of {}:",
                        account.board ? "the device" : "its tensors"));
  uint64_t rest = account.buffer_bytes;
  for (const DeviceHolder& holder : account.holders) {
    page.line(fmt::format("{:>12}  {:>4}  {}", format_bytes(holder.bytes),
                          share_of(account, holder), describe_holder(holder)));
    rest -= holder.bytes;
  }
  if (rest != 0)
    page.line(page.paint(kDim, fmt::format("{:>12}        all others", format_bytes(rest))));
}

std::string launcher_word(const GpuProcess& process) {
  if (!process.launcher_is_gone) return "-";
  return *process.launcher_is_gone ? "gone" : "alive";
}

void add_processes(Page& page, std::span<const GpuProcess> processes) {
  constexpr size_t kLongestCommand = 60;
  constexpr std::string_view kRow = "{:>10}  {:>10}  {:>4}  {:<8}  {}";
  page.line(processes.empty() ? "  NVML lists no process on it."
                              : page.paint(kDim, fmt::format(kRow, "PID", "MEMORY", "RANK",
                                                             "LAUNCHER", "COMMAND")));
  for (const GpuProcess& process : processes) {
    const std::string text =
        fmt::format(kRow, process.pid, process.bytes ? format_bytes(*process.bytes) : "unknown",
                    process.rank ? std::to_string(*process.rank) : "-", launcher_word(process),
                    process.is_visible ? shorten(process.command, kLongestCommand)
                                       : "(not in this container, or it has just ended)");
    page.line(process.launcher_is_gone.value_or(false) ? page.paint(kYellow, text) : text);
  }
}

void add_report(Page& page, const GpuReport& report) {
  page.heading();
  if (report.out_of_memory)
    page.line(page.paint(kRed, "Taken at " + describe_error(*report.out_of_memory)));
  if (report.devices.empty()) page.line(why_no_device(report));
  for (const DeviceAccount& account : report.devices) {
    page.line();
    page.line(page.paint(kBold, account.device) +
              (account.board ? "  " + describe_board(*account.board) : ""));
    add_lines(page, account.lines);
    const std::vector<std::string> remarks = remarks_on(account);
    if (!remarks.empty()) page.line();
    for (const std::string& remark : remarks) add_prose(page, remark);
    write_fragmentation(page, account.fragmentation);
    add_holders(page, account);
  }
  if (!report.gaps.empty() && !report.devices.empty()) {
    page.line();
    page.line(page.paint(kYellow, "Why some figures are unknown:"));
  }
  for (const GpuGap& gap : report.gaps)
    add_prose(page, fmt::format("{}: {} {}", gap.source, gap.why.cause, gap.why.remedy));
}

void add_gpu_title(Page& page, const ListedGpu& gpu) {
  page.line(fmt::format("{}  {}", page.paint(kBold, fmt::format("GPU {}", gpu.index)),
                        describe_listed(gpu)));
}

}  // namespace

void write_fragmentation(Page& page, const Fragmentation& fragmentation) {
  if (!fragmentation.pins.empty()) {
    page.line();
    page.line(fmt::format("  {}. Freeing these would return:", describe_pins(fragmentation)));
    for (const SegmentPin& pin : fragmentation.pins) {
      page.line(fmt::format("{:>12}  {}", format_bytes(pin.returns_bytes), describe_pin(pin)));
      if (const std::string lines = lines_of_pin(pin); !lines.empty())
        page.line(page.paint(kDim, fmt::format("{:16}{}", "", lines)));
    }
    add_prose(page, advice_on_pins(fragmentation));
  }
  if (!fragmentation.forecast) return;
  const PoolForecast& forecast = *fragmentation.forecast;
  page.line();
  page.line(fmt::format("  The most that PyTorch reserves, for blocks of at most {} at a time:",
                        format_bytes(forecast.requested_peak_bytes)));
  for (const PoolReplay* replay : replays_to_show(forecast)) {
    page.line(fmt::format("{:>12}  {}", format_bytes(replay->reserved_peak_bytes),
                          describe_replay(forecast, *replay)));
  }
  add_prose(page, advice_on_forecast(forecast));
}

std::string to_text(const Snapshot& snapshot, const GpuReport& report, TextStyle style) {
  Page page(snapshot, style);
  add_report(page, report);
  page.warnings(snapshot.process.warnings);
  return page.take();
}

std::string to_text(const GpuMoment& moment, Colour colour) {
  constexpr size_t kMostFindings = 3;
  Page page(*moment.snapshot, colour);
  if (moment.peak && moment.peak->device == "cpu" && moment.gpu.out_of_memory) {
    page.heading();
    page.line(page.paint(kRed, "Taken at " + describe_error(*moment.gpu.out_of_memory)));
  } else {
    add_report(page, moment.gpu);
  }
  if (moment.peak) {
    page.line();
    write_peak(page, *moment.peak);
  }
  const std::vector<Finding>& findings = moment.leaks.findings;
  for (size_t index = 0; index < std::min(kMostFindings, findings.size()); ++index)
    page.finding(fmt::format("#{} ", index + 1), findings[index]);
  if (!moment.file.empty()) {
    page.line();
    page.line(fmt::format("The snapshot is in {}, for `unpin leaks` and `unpin view`.",
                          printable(moment.file)));
  }
  if (moment.first) {
    page.line();
    page.line("This was the last time that memory ran out. The first was:");
    add_prose(page, describe_error(moment.first->error));
    if (!moment.first->file.empty())
      page.line(fmt::format("  Its snapshot is in {}.", printable(moment.first->file)));
  }
  page.warnings(moment.leaks.warnings);
  return page.take();
}

void write_gpu_changes(Page& page, std::span<const GpuChange> changes) {
  for (const GpuChange& change : changes) {
    page.line();
    page.line(page.paint(kBold, change.device) + " at the last step, and since the warm-up");
    add_change(page, change);
  }
}

std::string to_text(std::span<const ListedGpu> gpus, Colour colour) {
  const Snapshot none;
  Page page(none, colour);
  bool has_orphan = false;
  for (const ListedGpu& gpu : gpus) {
    add_gpu_title(page, gpu);
    if (!gpu.gap || !gpu.processes.empty()) add_processes(page, gpu.processes);
    page.line();
    for (const GpuProcess& process : gpu.processes)
      has_orphan |= process.launcher_is_gone.value_or(false);
  }
  if (has_orphan) page.line("A process whose launcher is gone is probably left from an ended job.");
  page.line(gpus.empty() ? "NVML lists no GPU."
                         : "`unpin gpu --pid PID` shows where a Python process's bytes are, and "
                           "`--all` does so for each.");
  return page.take();
}

std::string to_text(const GpuSurvey& survey, Colour colour) {
  const Snapshot none;
  Page page(none, colour);
  if (survey.gpus.empty()) page.line("NVML lists no GPU.");
  for (const SurveyedGpu& gpu : survey.gpus) {
    if (&gpu != &survey.gpus.front()) page.line();
    add_gpu_title(page, gpu.listed);
    add_lines(page, gpu.lines);
    const std::vector<std::string> remarks = remarks_on(gpu);
    if (!remarks.empty()) page.line();
    for (const std::string& remark : remarks) add_prose(page, remark);
  }
  page.warnings(survey.warnings);
  return page.take();
}

}  // namespace unpin
