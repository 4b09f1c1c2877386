#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "report/growth_chart.h"
#include "report/growth_wording.h"
#include "report/steps_report.h"
#include "report/text/first_screen.h"
#include "report/text/host_text.h"
#include "report/text/peak_text.h"
#include "report/text/repair_text.h"
#include "report/wording.h"

namespace unpin {
namespace {

using StepRow = std::vector<std::string>;

constexpr size_t kRowsAtEachEnd = 4, kChangesInRow = 2;

int64_t added(uint64_t now, uint64_t before) { return static_cast<int64_t>(now - before); }

std::string largest_changes(const Step& step, size_t most) {
  constexpr size_t kRoomForChanges = 70;
  if (step.is_repeat) return "unchanged";
  std::string text;
  for (const Change& change : std::span(step.changes).first(std::min(most, step.changes.size()))) {
    // Beside buffers, a few small objects are noise.
    if (!change.is_of_payload() && step.changes.front().is_of_payload()) break;
    const std::string more = (text.empty() ? "" : ", ") + describe_change(change);
    if (!text.empty() && count_characters(text + more) > kRoomForChanges) break;
    text += more;
  }
  return text;
}

std::vector<std::string> devices_in(std::span<const Step> steps) {
  std::vector<std::string> names;
  for (const Step& step : steps) {
    for (const Step::Device& device : step.devices) {
      if (std::ranges::find(names, device.name) == names.end()) names.push_back(device.name);
    }
  }
  return names;
}

std::vector<StepRow> rows_of(std::span<const Step> steps, size_t at_each_end) {
  const std::vector<std::string> devices = devices_in(steps);
  std::vector<StepRow> rows{{"STEP"}};
  for (const std::string& device : devices) rows[0].insert(rows[0].end(), {device, ""});
  const bool has_resident = std::ranges::all_of(steps, &Step::resident_bytes);
  if (has_resident) rows[0].insert(rows[0].end(), {"RESIDENT", ""});
  rows[0].insert(rows[0].end(), {"OBJECTS", "CHANGES"});
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (index > at_each_end && index + at_each_end < steps.size()) continue;
    StepRow& row = rows.emplace_back(StepRow{format_count(step.number)});
    if (index == at_each_end && index + at_each_end + 1 < steps.size()) {
      row = {"…"};
      row.resize(rows[0].size());
      continue;
    }
    const Step& before = steps[index == 0 ? 0 : index - 1];
    const auto add_amount = [&](uint64_t now, uint64_t earlier) {
      row.insert(row.end(),
                 {format_bytes(now), now == earlier ? "" : signed_bytes(added(now, earlier))});
    };
    for (const std::string& device : devices)
      add_amount(step.bytes_on(device), before.bytes_on(device));
    if (has_resident) add_amount(step.resident_bytes, before.resident_bytes);
    row.push_back(format_count(step.objects));
    row.push_back(step.is_warmup ? "warm-up" : largest_changes(step, kChangesInRow));
  }
  return rows;
}

void write_table(Page& page, const std::vector<StepRow>& rows) {
  std::vector<size_t> widths(rows[0].size() - 1);
  for (const StepRow& row : rows) {
    for (size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], count_characters(row[column]));
  }
  for (const StepRow& row : rows) {
    std::string text;
    for (size_t column = 0; column < widths.size(); ++column) {
      if (widths[column] != 0)
        text +=
            std::string(widths[column] - count_characters(row[column]), ' ') + row[column] + "  ";
    }
    text += row.back();
    text.resize(text.find_last_not_of(' ') + 1);
    page.line(&row == rows.data() ? page.paint(kDim, text) : text);
  }
}

void write_last_step(Page& page, std::span<const Step> steps) {
  const std::string text = describe_last_step(steps);
  page.line(page.paint(kBold, text.substr(0, text.find(" · "))));
  for (const Change& change : steps.back().changes) page.line("   " + describe_change(change));
}

/// "cpu  31.1 MiB in 40 buffers, +9.6 MiB since the warm-up · the process has 754.8 MiB of RAM".
void write_totals(Page& page, const StepsReport& report) {
  const Step& last = report.steps.back();
  const Step& baseline = from_baseline(report.steps).front();
  std::vector<std::string> parts;
  for (const Step::Device& device : last.devices) {
    const int64_t change = added(device.bytes, baseline.bytes_on(device.name));
    parts.push_back(fmt::format(
        "{}  {} in {}{}", page.paint(kBold, device.name), format_bytes(device.bytes),
        counted(device.buffers, "buffer"),
        change == 0 ? "" : fmt::format(", {} since the warm-up", signed_bytes(change))));
  }
  if (last.resident_bytes != 0)
    parts.push_back(fmt::format("the process has {} of RAM", format_bytes(last.resident_bytes)));
  if (!parts.empty()) page.line(fmt::format("{}", fmt::join(parts, " · ")));
}

bool has_moved(const GpuChange& change) {
  return !std::ranges::equal(change.lines, change.before, {}, &BreakdownLine::bytes);
}

/// The table of steps, and where memory moved, as far as the findings leave a question open.
void write_course(Page& page, const StepsReport& report, bool has_table) {
  if (has_table) {
    page.line();
    write_table(page,
                rows_of(report.steps, report.shows_all ? report.steps.size() : kRowsAtEachEnd));
  }
  if (report.judged_steps == 0) return;
  const bool is_outside_buffers = std::ranges::any_of(report.findings, [](const Finding& finding) {
    return finding.verdict != Verdict::Held && !finding.is_minor && finding.growth->bytes <= 0;
  });
  if (report.shows_all || !report.doubts.empty() || is_outside_buffers)
    write_host_change(page, report.host_change);
  if (has_table || std::ranges::any_of(report.gpu_changes, has_moved))
    write_gpu_changes(page, report.gpu_changes);
}

void write_proofs(Page& page, const std::vector<Proof>& proofs) {
  page.line();
  if (proofs.empty()) page.line("Nothing to prove: no leak holds a buffer.");
  for (const Proof& proof : proofs) {
    const std::string title = fmt::format("Proof of #{}:", proof.finding);
    if (!proof.freed_bytes) {
      page.line(fmt::format("{} not cut. {}", page.paint(kYellow, title), proof.obstacle));
      continue;
    }
    page.line(fmt::format("{} cut {}{}", page.paint(proof.holds() ? kGreen : kRed, title),
                          proof.label, proof.collected ? ", then ran gc.collect()" : ""));
    page.line(fmt::format("   predicted {}, freed {}{}", format_bytes(proof.predicted_bytes),
                          format_bytes(*proof.freed_bytes),
                          proof.holds() ? "" : ": this fix is not proved"));
    if (!proof.obstacle.empty()) page.line("   " + proof.obstacle);
  }
}

}  // namespace

std::string describe_last_step(std::span<const Step> steps) {
  const Step& step = steps.back();
  std::vector<std::string> parts;
  for (const std::string& device : devices_in(steps.last(std::min<size_t>(steps.size(), 2)))) {
    parts.push_back(fmt::format("{} {}", device, format_bytes(step.bytes_on(device))));
    if (steps.size() == 1) continue;
    const int64_t change = added(step.bytes_on(device), steps[steps.size() - 2].bytes_on(device));
    if (change != 0) parts.back() += fmt::format(" ({})", signed_bytes(change));
  }
  parts.push_back(counted(step.objects, "object"));
  if (step.resident_bytes != 0) parts.push_back("resident " + format_bytes(step.resident_bytes));
  const std::string changes = largest_changes(step, 1);
  return fmt::format("Step {}{}: {}{}{}", step.number, step.is_warmup ? " (warm-up)" : "",
                     fmt::join(parts, ", "), changes.empty() ? "" : " · ", changes);
}

std::string to_text_alone(const Snapshot& snapshot, const StepsReport& report, TextStyle style) {
  Page page(snapshot, style);
  if (report.rank) {
    page.line(page.paint(
        kBold, fmt::format("Rank {}{}, on {}", *report.rank->rank,
                           report.rank->ranks ? fmt::format(" of {}", *report.rank->ranks) : "",
                           report.rank->host)));
  }
  if (report.only_last_step) {
    write_last_step(page, report.steps);
    if (report.judged_steps == 0) return page.take();
    page.line();
  }
  FirstScreen screen(page, snapshot, report, report.shows_all);
  screen.verdict(verdict_sentence(report));
  if (!report.only_last_step) write_totals(page, report);
  screen.leaks();
  if (report.proofs) write_proofs(page, *report.proofs);
  // The versions end this report, and a job's report adds a line for each of these.
  screen.owners(1 + size_t{!report.relatives.empty()} + size_t{report.chosen_step.has_value()});
  const bool has_table = report.shows_all || !screen.is_clean();
  if (!report.only_last_step) write_course(page, report, has_table);
  screen.folded(has_table || report.only_last_step ? "" : "the figures of each step");
  if (!report.only_last_step) page.heading();
  page.warnings(report.warnings);
  if (report.moment) return page.take() + "\n" + to_text(*report.moment, style.colour);
  return page.take() +
         (report.peak ? "\n" + to_text(*report.peak->snapshot, report.peak->report, style) : "");
}

std::string to_text(const SteplessReport& report, TextStyle style) {
  if (report.peak && (!report.moment || report.repairs)) {
    return to_text(*report.peak->snapshot, report.peak->report, style) +
           (report.repairs ? peak_repairs_to_text(*report.peak->snapshot, *report.repairs, style)
                           : "");
  }
  return report.moment ? to_text(*report.moment, style.colour)
                       : "No snapshot was taken: no allocation failed, and the program raised no "
                         "out-of-memory error of PyTorch, TensorFlow, JAX or CuPy.\n";
}

}  // namespace unpin
