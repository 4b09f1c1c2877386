#include "report/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "analysis/diagnosis/holder_names.h"
#include "base/text.h"
#include "report/growth_wording.h"
#include "report/wording.h"

namespace unpin {
namespace {

struct LeakTotals {
  explicit LeakTotals(const LeakReport& report) {
    for (const Finding& finding : report.findings) {
      if (!finding.suppressed_by.empty()) continue;
      suspects += uint64_t{finding.verdict == Verdict::Suspect && !finding.is_minor};
      if (!finding.fails_check()) continue;
      ++leaks;
      bytes += finding.bytes + finding.object_bytes + finding.native_bytes;
      if (finding.growth && is_leak(finding.growth->trend)) rate += finding.growth->all_bytes();
    }
  }

  std::string found() const {
    return fmt::format("Found {}{}", counted(leaks, "leak"),
                       suspects == 0 ? "" : " and " + counted(suspects, "suspect"));
  }

  uint64_t leaks = 0;
  uint64_t suspects = 0;
  uint64_t bytes = 0;
  double rate = 0;
};

std::string with_doubts(const std::string& verdict, const LeakReport& report) {
  if (report.doubts.empty()) return verdict;
  return report.has_leak() ? verdict + " " + undecided(report) : undecided(report);
}

std::string verdict_on_snapshot(const LeakReport& report) {
  const LeakTotals totals(report);
  if (report.has_leak())
    return fmt::format("{}: {} leaked.", totals.found(), format_bytes(totals.bytes));
  if (has_suppressed_leak(report.findings)) return "No leak but what is suppressed.";
  if (report.findings.empty()) return "No leak found.";
  return fmt::format("No certain leak{}. One snapshot cannot show growth; `unpin watch` can.",
                     totals.suspects == 0 ? "" : ", but " + counted(totals.suspects, "suspect"));
}

std::string verdict_on_steps(const GrowthReport& report) {
  const LeakTotals totals(report);
  const std::string steps =
      fmt::format("in {} after the warm-up", describe_span(report.judged_steps, report.unit));
  if (report.has_leak()) {
    return fmt::format("{} {}: {}.", totals.found(), steps,
                       totals.rate >= 1 ? describe_byte_rate(totals.rate, report.unit)
                                        : format_bytes(totals.bytes) + " leaked");
  }
  if (report.judged_steps == 0) return "Undecided. No step followed the warm-up.";
  const auto any_is = [&](auto fits) {
    return std::ranges::any_of(report.findings, [&](const Finding& finding) {
      return finding.suppressed_by.empty() && fits(finding);
    });
  };
  const std::string scope =
      steps + (has_suppressed_leak(report.findings) ? ", but what is suppressed" : "");
  if (any_is([](const Finding& each) { return each.is_growing_suspect(); }))
    return fmt::format("No certain leak {}. A suspect grew, and may be one.", scope);
  const bool has_small = any_is([](const Finding& each) { return each.verdict == Verdict::Leak; });
  return fmt::format(
      "No leak{} {}{}.", has_small ? " as large as --min-bytes" : "", scope,
      totals.suspects == 0 ? "" : fmt::format("; {} to read", counted(totals.suspects, "suspect")));
}

}  // namespace

bool has_suppressed_leak(std::span<const Finding> findings) {
  return std::ranges::any_of(findings, [](const Finding& finding) {
    return finding.verdict == Verdict::Leak && !finding.is_minor && !finding.suppressed_by.empty();
  });
}

std::string verdict_sentence(const LeakReport& report) {
  return with_doubts(verdict_on_snapshot(report), report);
}

std::string verdict_sentence(const GrowthReport& report) {
  return with_doubts(verdict_on_steps(report), report);
}

std::string working_memory_line(const LeakReport& report) {
  uint64_t bytes = 0;
  const Finding* largest = nullptr;
  for (const Finding& finding : report.findings) {
    if (!finding.is_working_memory) continue;
    bytes += finding.bytes;
    if (largest == nullptr || finding.bytes > largest->bytes) largest = &finding;
  }
  if (bytes == 0) return "";
  return fmt::format("Running calls have {} of working memory, {}in {}.", format_bytes(bytes),
                     largest->bytes == bytes ? "" : "the largest part ", brief_holder_of(*largest));
}

std::string describe_folded(const LeakReport::Folded& folded) {
  const uint64_t findings = folded.findings + folded.empty_cycles + folded.lost_counts;
  if (findings == 0) return "";
  return counted(findings, "smaller finding") +
         (folded.bytes == 0 ? "" : fmt::format(" ({})", format_bytes(folded.bytes)));
}

std::string folded_line(const LeakReport::Folded& folded, uint64_t slow_growers,
                        std::vector<std::string> more) {
  if (slow_growers != 0) more.push_back(counted(slow_growers, "holder") + " with slight growth");
  more.push_back(describe_folded(folded));
  std::erase(more, "");
  return more.empty() ? "" : fmt::format("Not shown: {}. --all lists them.", fmt::join(more, "; "));
}

}  // namespace unpin
