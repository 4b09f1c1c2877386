#include "report/text/repair_text.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <filesystem>

#include "base/text.h"
#include "patch/diff.h"
#include "report/growth_wording.h"
#include "report/text/markdown_report.h"
#include "report/text/markdown_text.h"
#include "report/wording.h"

namespace unpin {
namespace {

const Patch* passed_patch(const Finding& finding) {
  return finding.fixes.empty() ? nullptr : finding.fixes.front().patch.get();
}

std::string library_with_version(const Snapshot& snapshot, const std::string& package) {
  const auto version = snapshot.process.packages.find(package);
  return printable(package) +
         (version == snapshot.process.packages.end() ? "" : " " + version->second);
}

void write_rejected(Page& page, const Repair& repair) {
  for (const Trial& trial : repair.trials) {
    if (trial.result != Trial::Result::Failed) continue;
    page.line(fmt::format("   {} {}", page.paint(kDim, "Rejected:"), trial.patch.summary));
    page.paragraph(trial.outcome);
  }
}

void write_repair(Page& page, const Snapshot& snapshot, const Finding& finding,
                  const Repair& repair) {
  const std::string number = fmt::format("#{} ", repair.finding + 1);
  const Patch* patch = passed_patch(finding);
  if (patch == nullptr) {
    page.finding(number, finding);
    page.line(fmt::format("   {}", page.paint(kYellow, "No patch:")));
    page.paragraph(repair.obstacle);
  } else {
    const int64_t bytes = finding.growth ? std::llround(finding.growth->all_bytes()) : 0;
    const std::string rate = bytes > 0 ? signed_bytes(bytes) + " a step" : "";
    page.line();
    page.line(fmt::format("{}  {} · {}", page.verdict(number, finding),
                          page.paint(kBold, rate.empty() ? amount_of(snapshot, finding) : rate),
                          edges_of(finding, finding.fixes.front())));
    page.paragraph(patch->summary);
    page.patch(*patch);
    page.list_as_problem(number, finding, amount_of(snapshot, finding));
  }
  if (repair.workaround) {
    page.line("   " + page.paint(kYellow, "Workaround in your code, until the library is mended:"));
    page.paragraph(repair.workaround->summary);
    page.patch(*repair.workaround);
  }
  write_rejected(page, repair);
}

/// Text from a file may steer a terminal, so a diff that has any is only shown with escapes.
void write_verbatim(Page& page, const std::string& text) {
  const std::string plain = absl::StrReplaceAll(text, {{"\r\n", ""}, {"\n", ""}, {"\t", ""}});
  if (printable(plain) == plain) {
    page.append(text);
    return;
  }
  for (const auto line : absl::StrSplit(absl::StripSuffix(text, "\n"), '\n'))
    page.line(printable(std::string(line)));
  page.line(page.paint(kYellow, "Some bytes are shown as escapes. --output gives the exact diff."));
}

void write_own_patch(Page& page, const Repairs& repairs) {
  std::vector<std::string> paths;
  for (const auto& file : repairs.own.files()) paths.push_back(printable(file->path));
  std::error_code ignored;
  const std::string folder = folder_of(repairs.own);
  const std::string where =
      folder == std::filesystem::current_path(ignored) ? "" : " in " + printable(folder);
  page.line();
  if (repairs.is_written) {
    page.line(page.paint(kGreen, fmt::format("Changed {}.", fmt::join(paths, ", "))));
  } else if (!repairs.outputs.empty()) {
    page.line(fmt::format("No file of yours has changed. `git apply`{} takes the diff.", where));
  } else {
    page.line(fmt::format("No file has changed. --write makes this change, as does `git apply`{}:",
                          where));
    write_verbatim(page, unified_diff(repairs.own));
  }
}

void write_delivery(Page& page, const Snapshot& snapshot, const StepsReport& report) {
  const Repairs& repairs = *report.repairs;
  if (!repairs.own.edits.empty()) write_own_patch(page, repairs);
  for (const std::string& package : repairs.packages()) {
    page.line();
    page.line(page.paint(
        kYellow,
        fmt::format("unpin writes no file of {}. {}", library_with_version(snapshot, package),
                    repairs.outputs.empty() ? "This report is for its maintainers:"
                                            : "A report for its maintainers has the diff.")));
    if (repairs.outputs.empty())
      write_verbatim(page, "\n" + upstream_report(snapshot, report, package));
  }
  for (const std::string& output : repairs.outputs)
    page.line(fmt::format("Wrote {}.", printable(output)));
}

}  // namespace

std::vector<std::string> Repairs::packages() const {
  std::vector<std::string> all;
  for (const auto& file : upstream.files()) {
    if (std::ranges::count(all, file->package) == 0) all.push_back(file->package);
  }
  return all;
}

std::string repairs_to_text(const Snapshot& snapshot, const StepsReport& report, TextStyle style) {
  const Repairs& repairs = *report.repairs;
  if (repairs.leaks.empty())
    return to_text(snapshot, report, style) + "There is nothing to patch.\n";
  Page page(snapshot, style);
  page.heading();
  for (const Repair& repair : repairs.leaks)
    write_repair(page, snapshot, report.findings[repair.finding], repair);
  if (!repairs.own.edits.empty() || !repairs.upstream.edits.empty()) {
    page.line();
    page.line(page.paint(kDim, kMeaningOfTrial));
  }
  page.warnings(report.warnings);
  write_delivery(page, snapshot, report);
  return page.take();
}

std::string peak_repairs_to_text(const Snapshot& snapshot, const Repairs& repairs,
                                 TextStyle style) {
  Page page(snapshot, style);
  page.line();
  if (repairs.own.edits.empty() && repairs.upstream.edits.empty()) {
    page.line("No edit has passed a trial, so there is no patch.");
  } else {
    page.line(page.paint(
        kDim,
        "A trial shows that this one run had a lower peak and still ended well, and no more."));
  }
  if (!repairs.own.edits.empty()) write_own_patch(page, repairs);
  for (const std::string& package : repairs.packages()) {
    page.line();
    page.line(
        page.paint(kYellow, fmt::format("unpin writes no file of {}. This is for its maintainers:",
                                        library_with_version(snapshot, package))));
    write_verbatim(page, unified_diff(repairs.upstream.part_in(package)));
  }
  for (const std::string& output : repairs.outputs)
    page.line(fmt::format("Wrote {}.", printable(output)));
  return page.take();
}

std::string upstream_report(const Snapshot& snapshot, const StepsReport& report,
                            const std::string& package) {
  std::string text = fmt::format("## Memory leak in {}\n",
                                 markdown::escaped(library_with_version(snapshot, package)));
  for (const Repair& repair : report.repairs->leaks) {
    Finding finding = report.findings[repair.finding];
    const Patch* patch = passed_patch(finding);
    if (patch == nullptr || patch->part_in(package).edits.empty()) continue;
    const std::string remarks = fmt::format("{} {}", patch->trial, kMeaningOfTrial);
    // The diff follows in the file's own bytes, once for all the leaks.
    finding.fixes.resize(1);
    finding.fixes.front().patch = nullptr;
    text += fmt::format("\n{}\n{}\n", to_markdown(snapshot, finding), markdown::escaped(remarks));
  }
  const std::string diff = unified_diff(report.repairs->upstream.part_in(package));
  return text + "\n" + markdown::code_block("diff", diff);
}

}  // namespace unpin
