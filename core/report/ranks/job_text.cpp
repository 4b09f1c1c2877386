#include <absl/strings/ascii.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <numeric>
#include <set>

#include "analysis/diagnosis/holder_names.h"
#include "base/text.h"
#include "report/growth_wording.h"
#include "report/ranks/job_formats.h"

namespace unpin {
namespace {

using How = Difference::How;
using Row = std::array<std::string, 4>;

constexpr size_t kMostRows = 12, kMostDifferences = 3, kMostLines = 10, kMostUnreadable = 20;

std::string processes(size_t count) {
  return fmt::format("{} process{}", format_count(count), count == 1 ? "" : "es");
}

std::string heading_of(const JobReport& report) {
  const size_t ranks = std::ranges::count_if(report.members, &Member::is_rank);
  const size_t others = report.members.size() - ranks;
  std::string text = ranks == 0 ? processes(others) : counted(ranks, "rank");
  if (ranks != 0 && others != 0) text += " and " + processes(others);
  std::set<std::string> hosts;
  uint64_t steps = 0;
  for (const Member& member : report.members) {
    if (member.name && !member.name->host.empty()) hosts.insert(member.name->host);
    steps = std::max(steps, member.judged_steps);
  }
  if (!hosts.empty())
    text += " on " + (hosts.size() == 1 ? *hosts.begin() : counted(hosts.size(), "host"));
  return steps == 0 ? text : fmt::format("{} · {} after the warm-up", text, counted(steps, "step"));
}

std::string describe_buffers(const Member& member) {
  std::vector<std::string> parts;
  parts.reserve(member.devices.size());
  for (const Step::Device& device : member.devices)
    parts.push_back(fmt::format("{} on {}", format_bytes(device.bytes), device.name));
  return parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, " + "));
}

void write_unreadable(Page& page, std::span<const Unreadable> all) {
  for (const Unreadable& each : all.first(std::min(all.size(), kMostUnreadable))) {
    const bool is_named = each.error.cause.find(each.what) != std::string::npos;
    page.line(fmt::format("{} {}{} {}", page.paint(kYellow, "Not read:"),
                          is_named ? "" : printable(each.what) + ": ", printable(each.error.cause),
                          printable(each.error.remedy)));
  }
  if (all.size() > kMostUnreadable)
    page.line(fmt::format("and {} more. --json lists all.", all.size() - kMostUnreadable));
}

class JobPage {
 public:
  JobPage(const JobReport& report, TextStyle style) : report_(report), page_(none_, style) {}

  std::string write() && {
    page_.line(page_.paint(kDim, heading_of(report_)));
    table();
    if (!report_.missing_ranks.empty() || !report_.unreadable.empty()) page_.line();
    if (!report_.missing_ranks.empty()) {
      page_.line(fmt::format("{} no file was given for {}.", page_.paint(kYellow, "Missing:"),
                             describe_ranks(report_.missing_ranks)));
    }
    write_unreadable(page_, report_.unreadable);
    differences();
    findings();
    ending();
    page_.warnings(report_.warnings);
    page_.doubts(report_);
    return page_.take();
  }

 private:
  bool is_whole() const { return report_.missing_ranks.empty() && report_.unreadable.empty(); }

  std::string named(std::span<const size_t> members) const {
    if (members.size() < report_.members.size() || members.size() <= 2 || !is_whole())
      return describe_members(report_.members, members);
    const bool are_ranks = std::ranges::all_of(report_.members, &Member::is_rank);
    return "all " + (are_ranks ? counted(members.size(), "rank") : processes(members.size()));
  }

  /// In a large job: those that differ, then those with the most bytes.
  std::vector<size_t> members_to_show() const {
    std::vector<size_t> places(report_.members.size(), SIZE_MAX);
    for (const Difference& difference : report_.differences) {
      for (const size_t member : difference.members)
        places[member] = std::min(places[member], difference.finding);
    }
    std::vector<size_t> members(places.size());
    std::iota(members.begin(), members.end(), 0);
    std::ranges::stable_sort(members, {}, [&](size_t member) {
      uint64_t bytes = 0;
      for (const Step::Device& device : report_.members[member].devices) bytes += device.bytes;
      return std::pair(places[member], ~bytes);
    });
    if (!report_.review.unfolds) members.resize(std::min(members.size(), kMostRows));
    std::ranges::sort(members);
    return members;
  }

  std::string leaks_of(size_t member) const {
    std::vector<std::string> parts;
    for (size_t index = 0; index < report_.findings.size(); ++index) {
      const std::vector<Share>& shares = report_.spreads[index].shares;
      const auto share = std::ranges::find(shares, member, &Share::member);
      if (!report_.findings[index].fails_check() || share == shares.end() || !share->is_leak())
        continue;
      const int64_t rate = std::llround(share->bytes_per_step.value_or(0));
      parts.push_back(
          fmt::format("#{} {}", index + 1,
                      rate > 0 ? signed_bytes(rate) + " a step" : format_bytes(share->weight())));
    }
    if (parts.size() > kMostDifferences) {
      parts.resize(kMostDifferences);
      parts.emplace_back("…");
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  }

  void table() {
    std::vector<Row> rows{{"PROCESS", "HOST", "BUFFERS", "LEAKS"}};
    for (const size_t index : members_to_show()) {
      const Member& member = report_.members[index];
      rows.push_back({member.describe(), member.name ? member.name->host : "",
                      describe_buffers(member), leaks_of(index)});
    }
    std::array<size_t, std::tuple_size_v<Row>> widths{};
    for (const Row& row : std::span(rows).subspan(1)) {
      for (size_t column = 0; column < row.size(); ++column) {
        if (!row[column].empty())
          widths[column] =
              std::max({widths[column], count_characters(row[column]), rows[0][column].size()});
      }
    }
    for (const Row& row : rows) {
      std::string text;
      for (size_t column = 0; column < row.size(); ++column) {
        if (widths[column] != 0) text += padded(row[column], widths[column] + 2);
      }
      absl::StripTrailingAsciiWhitespace(&text);
      page_.line(&row == rows.data() ? page_.paint(kDim, text) : text);
    }
    if (const size_t rest = report_.members.size() + 1 - rows.size(); rest != 0)
      page_.line(fmt::format("and {} more. --all lists them.", format_count(rest)));
  }

  static std::string explain(const Difference& difference) {
    const size_t number = difference.finding + 1;
    if (difference.how == How::Leaks) return fmt::format("#{} leaks only there", number);
    if (difference.how == How::DoesNotLeak) return fmt::format("#{} leaks everywhere else", number);
    if (difference.usual_bytes == 0) return fmt::format("most others have nothing in #{}", number);
    return fmt::format(
        "#{} has {}{} there, and typically {}", number, format_bytes(difference.least_bytes),
        difference.members.size() == 1 ? "" : " or more", format_bytes(difference.usual_bytes));
  }

  void differences() {
    const size_t ranks = std::ranges::count_if(report_.members, &Member::is_rank);
    if (ranks == 1 || report_.members.size() == 1) return;
    page_.line();
    if (report_.differences.empty())
      page_.line(ranks == 0 ? "No process differs from the others."
                            : "No rank differs from the others.");
    std::set<std::vector<size_t>> told;
    for (const Difference& difference : report_.differences) {
      if (told.size() == kMostDifferences || !told.insert(difference.members).second) continue;
      const Member& first = report_.members[difference.members.front()];
      std::string who = named(difference.members);
      if (first.name) who[0] = absl::ascii_toupper(who[0]);
      if (difference.members.size() == 1 && first.name && !first.name->host.empty())
        who += fmt::format(", on {},", first.name->host);
      page_.line(fmt::format(
          "{} {}.",
          page_.paint(kBold, who + (difference.members.size() == 1 ? " differs:" : " differ:")),
          explain(difference)));
    }
  }

  /// "on ranks 0-2; held on rank 3".
  std::string whereabouts(const Finding& finding, const Spread& spread) const {
    std::map<std::pair<bool, Verdict>, std::vector<size_t>> by_verdict;
    for (const Share& share : spread.shares)
      by_verdict[{share.is_minor, share.is_minor ? Verdict::Held : share.verdict}].push_back(
          share.member);
    std::vector<std::string> parts;
    for (const auto& [judgement, members] : by_verdict) {
      const auto [is_minor, verdict] = judgement;
      const bool is_as_shown = is_minor ? finding.is_minor : verdict == finding.verdict;
      const std::string_view word = is_minor ? "smaller" : to_string(verdict);
      parts.push_back(
          fmt::format("{}on {}", is_as_shown ? "" : std::string(word) + " ", named(members)));
    }
    return fmt::format("{}", fmt::join(parts, "; "));
  }

  void in_full(const std::string& number, const Finding& finding, const Spread& spread) {
    page_.line();
    page_.line(fmt::format("{}  {} · {}", page_.verdict(number, finding),
                           page_.paint(kBold, spread.rendering.amount), spread.rendering.nature));
    page_.reasons(finding);
    std::string where = whereabouts(finding, spread);
    page_.list_as_problem(number, finding, spread.rendering.amount + " " + where);
    if (spread.shares.size() > 1)
      where += " · shown for " + report_.members[spread.shown_for].describe();
    page_.line("   " + page_.paint(kBold, where));
    page_.append(spread.rendering.details);
  }

  void findings() {
    size_t lines = 0;
    bool follows_a_line = false;
    for (size_t index = 0; index < report_.findings.size(); ++index) {
      const Finding& finding = report_.findings[index];
      const Spread& spread = report_.spreads[index];
      const std::string number = fmt::format("#{} ", index + 1);
      const std::string summary =
          fmt::format("{} · {} · {}", spread.rendering.amount, brief_holder_of(finding),
                      whereabouts(finding, spread));
      const bool is_notable = finding.verdict != Verdict::Held && !finding.is_minor;
      const bool differs =
          std::ranges::count(report_.differences, index, &Difference::finding) != 0;
      if (!finding.suppressed_by.empty() && !report_.review.unfolds) {
        page_.folded(number, finding, summary);
        follows_a_line = false;
      } else if (finding.is_noise() && !report_.review.unfolds) {
        ++slow_growers_;
      } else if (is_notable || report_.review.unfolds) {
        in_full(number, finding, spread);
        follows_a_line = false;
      } else if (differs || lines++ < kMostLines) {
        if (!std::exchange(follows_a_line, true)) page_.line();
        page_.line(fmt::format("{}  {}", page_.verdict(number, finding), summary));
      }
    }
    if (lines > kMostLines)
      page_.line(fmt::format("and {} more. --all lists them.", format_count(lines - kMostLines)));
  }

  std::string all_clear() const {
    const std::string_view scope = is_whole() ? "" : " in what was read";
    if (has_suppressed_leak(report_.findings))
      return fmt::format("No leak{} but what is suppressed.", scope);
    if (!report_.findings.empty() &&
        std::ranges::count(report_.members, 0, &Member::judged_steps) != 0) {
      return fmt::format("No certain leak{}. One snapshot cannot show growth; `unpin watch` can.",
                         scope);
    }
    if (std::ranges::any_of(report_.findings, &Finding::is_growing_suspect))
      return fmt::format("No certain leak{}. A suspect grew, and may be one.", scope);
    const bool has_small =
        std::ranges::count(report_.findings, Verdict::Leak, &Finding::verdict) != 0;
    return fmt::format("No leak{} found{}.", has_small ? " as large as --min-bytes" : "", scope);
  }

  void ending() {
    const std::string folded = folded_line(report_.folded, slow_growers_);
    if (!report_.has_leak() || report_.review.is_check || !folded.empty()) page_.line();
    if (!report_.has_leak() && report_.doubts.empty()) page_.line(all_clear());
    if (report_.review.is_check) page_.signatures(report_.findings);
    if (!folded.empty()) page_.line(page_.paint(kDim, folded));
  }

  const JobReport& report_;
  uint64_t slow_growers_ = 0;
  Snapshot none_;
  Page page_;
};

}  // namespace

std::string to_text(const JobReport& report, TextStyle style) {
  return JobPage(report, style).write();
}

std::string to_text(const SavedTree& saved) {
  const Snapshot none;
  Page page(none, Colour::Off);
  for (const SavedTree::File& file : saved.files) {
    page.line(fmt::format("Wrote {}: {}, {}.", printable(file.path),
                          counted(file.objects, "object"), format_bytes(file.bytes)));
  }
  write_unreadable(page, saved.unreadable);
  page.warnings(saved.warnings);
  return page.take();
}

}  // namespace unpin
