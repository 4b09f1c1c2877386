#include "analysis/ranks/differences.h"

namespace unpin {
namespace {

using How = Difference::How;

/// A share for each of `peers`, empty for one that lacks the finding.
std::vector<Share> shares_among(std::span<const size_t> peers, const Spread& spread) {
  std::vector<Share> shares;
  for (const size_t member : peers) {
    const auto found = std::ranges::lower_bound(spread.shares, member, {}, &Share::member);
    shares.push_back(found != spread.shares.end() && found->member == member ? *found
                                                                             : Share{member});
  }
  return shares;
}

uint64_t buffer_bytes_of(const Member& member) {
  uint64_t bytes = 0;
  for (const Step::Device& device : member.devices) bytes += device.bytes;
  return bytes;
}

uint64_t lower_median(std::vector<uint64_t> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

void compare(std::vector<Share> shares, std::span<const Member> members, size_t finding,
             uint64_t min_bytes, std::vector<Difference>& differences) {
  std::vector<uint64_t> weights(shares.size());
  std::ranges::transform(shares, weights.begin(), &Share::weight);
  const uint64_t usual = lower_median(weights);
  const auto total_of = [&](const Share& share) { return buffer_bytes_of(members[share.member]); };
  std::vector<uint64_t> totals(shares.size());
  std::ranges::transform(shares, totals.begin(), total_of);
  const uint64_t usual_total = lower_median(totals);
  const auto note = [&](How how, auto stands_out) {
    Difference difference{how, finding, {}, UINT64_MAX, usual};
    for (const Share& share : shares) {
      if (!stands_out(share)) continue;
      difference.members.push_back(share.member);
      difference.least_bytes = std::min(difference.least_bytes, share.weight());
    }
    if (!difference.members.empty()) differences.push_back(std::move(difference));
  };
  const size_t leaking = std::ranges::count_if(shares, &Share::is_leak);
  if (leaking != 0 && 2 * leaking <= shares.size()) {
    note(How::Leaks, [](const Share& share) { return share.is_leak(); });
    return;
  }
  note(How::Larger, [&](const Share& share) {
    // A leak on another rank may share the same buffers, which are then in its finding.
    const bool is_regrouped = 2 * share.bytes > share.weight() && total_of(share) <= usual_total;
    return !share.is_minor && !is_regrouped && share.weight() > 2 * usual &&
           share.weight() - usual >= min_bytes;
  });
  if (leaking != 0) note(How::DoesNotLeak, [](const Share& share) { return !share.is_leak(); });
}

}  // namespace

std::vector<Difference> find_differences(const JobReport& report, uint64_t min_bytes) {
  const bool has_ranks = std::ranges::any_of(report.members, &Member::is_rank);
  std::vector<size_t> peers;
  for (size_t member = 0; member < report.members.size(); ++member) {
    if (!has_ranks || report.members[member].is_rank()) peers.push_back(member);
  }
  std::vector<Difference> differences;
  for (size_t index = 0; index < report.findings.size() && peers.size() > 1; ++index) {
    if (report.findings[index].suppressed_by.empty())
      compare(shares_among(peers, report.spreads[index]), report.members, index, min_bytes,
              differences);
  }
  return differences;
}

}  // namespace unpin
