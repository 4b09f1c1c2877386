#include "analysis/ranks/merger.h"

#include <fmt/format.h>

#include <set>

#include "analysis/diagnosis/finding_order.h"
#include "analysis/ranks/differences.h"
#include "analysis/review/suppressions.h"
#include "base/text.h"

namespace unpin {
namespace {

/// Of two members' cases of one finding, the worse has the lesser rank.
Rank severity_of(const Finding& finding) { return rank_in_job(finding, false); }

}  // namespace

Merger::Merger(uint64_t min_bytes, Review review) : min_bytes_(min_bytes) {
  report_.review = std::move(review);
}

void Merger::add(MemberReport member) {
  std::ranges::move(suppress(member.findings, report_.review.suppressions),
                    std::back_inserter(member.warnings));
  for (const std::string& warning : std::set(member.warnings.begin(), member.warnings.end()))
    warned_[warning].push_back(report_.members.size());
  for (const std::string& doubt : member.doubts) doubted_[doubt].push_back(report_.members.size());
  for (size_t index = 0; index < member.findings.size(); ++index)
    add(std::move(member.findings[index]), std::move(member.renderings[index]));
  report_.members.push_back(std::move(member.member));
}

void Merger::add(Finding finding, std::optional<Rendering> rendering) {
  const size_t member = report_.members.size();
  Group& group = groups_[finding.signature];
  std::vector<Share>& shares = group.spread.shares;
  // Two findings of one process can have the same names.
  if (shares.empty() || shares.back().member != member)
    shares.push_back({member, Verdict::Held, true});
  Share& share = shares.back();
  if (std::pair(finding.is_minor, finding.verdict) < std::pair(share.is_minor, share.verdict))
    std::tie(share.is_minor, share.verdict) = std::pair(finding.is_minor, finding.verdict);
  share.bytes += finding.bytes;
  share.native_bytes += finding.native_bytes;
  share.object_bytes += finding.object_bytes;
  if (finding.growth)
    share.bytes_per_step = share.bytes_per_step.value_or(0) + finding.growth->bytes;

  if (!rendering || (group.worst && severity_of(*group.worst) <= severity_of(finding))) return;
  group.worst = std::move(finding);
  group.spread.shown_for = member;
  group.spread.rendering = std::move(*rendering);
}

void Merger::list_findings() {
  std::vector<Group*> listed;
  for (auto& [signature, group] : groups_) {
    uint64_t bytes = 0;
    for (const Share& share : group.spread.shares) bytes += share.bytes;
    if (group.worst) {
      listed.push_back(&group);
    } else if (bytes != 0) {
      ++report_.folded.findings;
      report_.folded.bytes += bytes;
    }
  }
  std::ranges::stable_sort(listed, {}, [](const Group* group) {
    return rank_in_job(*group->worst, group->spread.rendering.is_on_device);
  });
  for (Group* group : listed) {
    report_.findings.push_back(std::move(*group->worst));
    report_.spreads.push_back(std::move(group->spread));
  }
}

void Merger::warn_of_uneven_members() {
  uint64_t most = 0;
  for (const Member& member : report_.members) most = std::max(most, member.judged_steps);
  std::set<uint64_t> ranks;
  for (size_t index = 0; index < report_.members.size(); ++index) {
    const Member& member = report_.members[index];
    if (member.judged_steps < most) {
      warned_[fmt::format("Judged over {}, and others over {}.",
                          counted(member.judged_steps, "step"), most)]
          .push_back(index);
    }
    if (member.is_rank() && !ranks.insert(*member.name->rank).second)
      warned_["Here more than once, so the files may be of different jobs."].push_back(index);
  }
}

JobReport Merger::finish() && {
  list_findings();
  report_.differences = find_differences(report_, min_bytes_);
  warn_of_uneven_members();
  for (const auto& [warning, members] : warned_) {
    report_.warnings.push_back(
        fmt::format("{}: {}", describe_members(report_.members, members), warning));
  }
  for (const auto& [doubt, members] : doubted_)
    report_.doubts.push_back(
        fmt::format("In {}: {}", describe_members(report_.members, members), doubt));
  std::ranges::move(describe_unmatched(report_.review.suppressions),
                    std::back_inserter(report_.warnings));
  return std::move(report_);
}

}  // namespace unpin
