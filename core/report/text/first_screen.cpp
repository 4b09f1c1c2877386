#include "report/text/first_screen.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/diagnosis/holder_names.h"
#include "base/text.h"
#include "report/growth_wording.h"
#include "report/wording.h"

namespace unpin {

FirstScreen::FirstScreen(Page& page, const Snapshot& snapshot, const LeakReport& report,
                         bool shows_all)
    : page_(page),
      snapshot_(snapshot),
      report_(report),
      shows_all_(shows_all),
      is_clean_(report.doubts.empty()) {
  if (!shows_all) page_.be_brief();
}

void FirstScreen::verdict(const std::string& sentence) {
  const bool is_unsure =
      !report_.doubts.empty() || std::ranges::any_of(report_.findings, [](const Finding& each) {
        return each.verdict == Verdict::Suspect && !each.is_minor;
      });
  page_.line(page_.paint(report_.has_leak() ? kRed : is_unsure ? kYellow : kGreen, sentence));
}

std::string FirstScreen::number_of(size_t index) const { return fmt::format("#{} ", index + 1); }

std::string FirstScreen::in_one_line(const Finding& finding) const {
  std::vector<std::string> parts{amount_of(snapshot_, finding), brief_holder_of(finding)};
  if (finding.growth) parts.push_back(summarise_growth(finding));
  // A library's own line says nothing about an owner that its name does not.
  const FixEdge* edge = finding.first_edge();
  const bool needs_line =
      is_owner(finding) ? edge != nullptr && edge->source.in_user_code : finding.growth.has_value();
  if (needs_line && !finding.fixes.empty()) {
    const std::vector<Location> sites = finding.fixes.front().sites();
    if (!sites.empty()) parts.push_back(page_.location(sites.front()));
  }
  std::erase(parts, "");
  return fmt::format("{}", fmt::join(parts, " · "));
}

void FirstScreen::leaks() {
  constexpr size_t kMostMinorInFull = 2;
  size_t minor_in_full = report_.has_leak() ? kMostMinorInFull : 0;
  for (size_t index = 0; index < report_.findings.size(); ++index) {
    const Finding& finding = report_.findings[index];
    if (shows_all_) {
      page_.finding(number_of(index), finding);
    } else if (!finding.suppressed_by.empty()) {
      page_.folded(number_of(index), finding, in_one_line(finding));
    } else if (finding.is_working_memory) {
      continue;
    } else if (finding.is_noise()) {
      ++slow_growers_;
    } else if ((finding.verdict != Verdict::Held && !finding.is_minor) ||
               (finding.verdict == Verdict::Leak && minor_in_full++ < kMostMinorInFull)) {
      page_.finding(number_of(index), finding);
      is_clean_ = false;
    } else {
      one_liners_.push_back(index);
    }
  }
  // What grows, however little, is not to lose its line to an owner.
  std::ranges::stable_partition(
      one_liners_, [&](size_t index) { return report_.findings[index].verdict != Verdict::Held; });
}

void FirstScreen::owners(size_t lines_to_come) {
  constexpr size_t kCleanLines = 10, kLeastOwners = 2, kMostOwners = 8;
  const std::string working = shows_all_ ? "" : working_memory_line(report_);
  if (one_liners_.empty() && working.empty()) return;
  page_.line();
  const size_t taken = page_.lines() + size_t{!working.empty()} + 1 + lines_to_come;
  const size_t room =
      is_clean_ ? std::max(kCleanLines - std::min(taken, kCleanLines), kLeastOwners) : kMostOwners;
  const auto end = one_liners_.begin() + static_cast<ptrdiff_t>(std::min(room, one_liners_.size()));
  for (const size_t index : std::span(one_liners_.begin(), end)) {
    const Finding& finding = report_.findings[index];
    page_.line(
        fmt::format("{}  {}", page_.verdict(number_of(index), finding), in_one_line(finding)));
  }
  one_liners_.erase(one_liners_.begin(), end);
  if (!working.empty()) page_.line(working);
}

void FirstScreen::folded(const std::string& also) {
  uint64_t bytes = 0;
  bool are_owners = true;
  for (const size_t index : one_liners_) {
    const Finding& finding = report_.findings[index];
    bytes += finding.bytes + finding.object_bytes + finding.native_bytes;
    are_owners &= finding.verdict == Verdict::Held;
  }
  const std::string rest = fmt::format(
      "{} ({})", counted(one_liners_.size(), are_owners ? "more owner" : "more finding"),
      format_bytes(bytes));
  const std::string text =
      folded_line(report_.folded, slow_growers_, {also, one_liners_.empty() ? "" : rest});
  if (!is_clean_ || shows_all_) page_.line();
  if (report_.review.is_check) page_.signatures(report_.findings);
  if (!text.empty()) page_.line(page_.paint(kDim, text));
}

}  // namespace unpin
