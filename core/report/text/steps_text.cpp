#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "report/growth_wording.h"
#include "report/steps_report.h"
#include "report/text/host_text.h"
#include "report/text/peak_text.h"
#include "report/text/repair_text.h"
#include "report/wording.h"

namespace unpin {
namespace {

using StepRow = std::vector<std::string>;

constexpr size_t kRowsAtEachEnd = 8, kChangesInRow = 2, kLongestChange = 60;
constexpr size_t kMostMinorInFull = 2, kMostOneLiners = 10;

int64_t added(uint64_t now, uint64_t before) { return static_cast<int64_t>(now - before); }

std::string largest_changes(const Step& step, size_t most) {
  std::vector<std::string> parts;
  for (Change change : std::span(step.changes).first(std::min(most, step.changes.size()))) {
    // Beside buffers, a few small objects are noise.
    if (!change.is_of_payload() && step.changes.front().is_of_payload()) break;
    change.label = shorten(change.label, kLongestChange);
    parts.push_back(describe_change(change));
  }
  return fmt::format("{}", fmt::join(parts, ", "));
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

std::vector<StepRow> rows_of(std::span<const Step> steps) {
  const std::vector<std::string> devices = devices_in(steps);
  std::vector<StepRow> rows{{"STEP"}};
  for (const std::string& device : devices) rows[0].insert(rows[0].end(), {device, ""});
  const bool has_resident = std::ranges::all_of(steps, &Step::resident_bytes);
  if (has_resident) rows[0].insert(rows[0].end(), {"RESIDENT", ""});
  rows[0].insert(rows[0].end(), {"OBJECTS", "CHANGES"});
  for (size_t index = 0; index < steps.size(); ++index) {
    const Step& step = steps[index];
    if (index > kRowsAtEachEnd && index + kRowsAtEachEnd < steps.size()) continue;
    StepRow& row = rows.emplace_back(StepRow{format_count(step.number)});
    if (index == kRowsAtEachEnd && index + kRowsAtEachEnd + 1 < steps.size()) {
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

std::string in_one_line(const Page& page, const Snapshot& snapshot, const Finding& finding) {
  const std::string rate = describe_rate(finding);
  const std::string holder = holder_of(finding);
  const bool rate_names_it =
      rate.find(holder.substr(0, holder.rfind('[')) + " +") != std::string::npos;
  std::string text = amount_of(snapshot, finding);
  if (!rate_names_it) text += " · " + holder;
  if (!rate.empty()) text += " · " + rate;
  const std::vector<Location> sites =
      rate.empty() || finding.fixes.empty() ? std::vector<Location>() : finding.fixes[0].sites();
  return sites.empty() ? text : fmt::format("{} · {}", text, page.location(sites.front()));
}

/// Returns how many were left out as noise.
size_t write_findings(Page& page, const Snapshot& snapshot, const StepsReport& report) {
  size_t minor_in_full = report.has_leak() ? kMostMinorInFull : 0;
  size_t lines = 0;
  size_t slow = 0;
  bool follows_a_line = false;
  for (size_t index = 0; index < report.findings.size(); ++index) {
    const Finding& finding = report.findings[index];
    const std::string number = fmt::format("#{} ", index + 1);
    const bool is_notable =
        finding.verdict != Verdict::Held || rises_repeatedly(finding.growth->trend);
    if (!finding.suppressed_by.empty() && !report.shows_all) {
      page.folded(number, finding, in_one_line(page, snapshot, finding));
      follows_a_line = false;
    } else if (finding.is_noise() && !report.shows_all) {
      ++slow;
    } else if (report.shows_all || (is_notable && !finding.is_minor) ||
               (finding.verdict == Verdict::Leak && minor_in_full++ < kMostMinorInFull)) {
      page.finding(number, finding);
      follows_a_line = false;
    } else if (lines++ < kMostOneLiners) {
      if (!std::exchange(follows_a_line, true)) page.line();
      page.line(fmt::format("{}  {}", page.verdict(number, finding),
                            in_one_line(page, snapshot, finding)));
    }
  }
  if (lines > kMostOneLiners)
    page.line(fmt::format("and {} more. --all lists them.", format_count(lines - kMostOneLiners)));
  return slow;
}

std::string all_clear(const StepsReport& report) {
  const auto any_is = [&](auto fits) {
    return std::ranges::any_of(report.findings, [&](const Finding& finding) {
      return finding.suppressed_by.empty() && fits(finding);
    });
  };
  const std::string scope =
      fmt::format("in {} after the warm-up{}", counted(report.judged_steps, "step"),
                  has_suppressed_leak(report.findings) ? ", but what is suppressed" : "");
  if (any_is([](const Finding& each) { return each.is_growing_suspect(); }))
    return fmt::format("No certain leak {}. A suspect grew, so read it.", scope);
  const bool has_small = any_is([](const Finding& each) { return each.verdict == Verdict::Leak; });
  return fmt::format("No leak{} {}.", has_small ? " as large as --min-bytes" : "", scope);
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
  } else {
    page.heading();
    write_table(page, rows_of(report.steps));
    if (report.judged_steps != 0) write_host_change(page, report.host_change);
    if (report.judged_steps != 0) write_gpu_changes(page, report.gpu_changes);
  }
  const size_t slow = write_findings(page, snapshot, report);
  if (report.proofs) write_proofs(page, *report.proofs);
  const std::string folded = report.only_last_step ? "" : folded_line(report.folded, slow);
  const bool is_clean = !report.has_leak() && report.judged_steps != 0 && report.doubts.empty();
  const bool fails_check = report.review.is_check && report.has_leak();
  if (is_clean || fails_check || !folded.empty()) page.line();
  if (fails_check) page.signatures(report.findings);
  if (is_clean) page.line(all_clear(report));
  if (!folded.empty()) page.line(page.paint(kDim, folded));
  page.warnings(report.warnings);
  page.doubts(report);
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
