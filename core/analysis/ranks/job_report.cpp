#include "analysis/ranks/job_report.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"

namespace unpin {
namespace {

constexpr size_t kMostRuns = 12, kMostNames = 4;

}  // namespace

std::string Member::describe() const { return name ? name->describe() : printable(path); }

std::string describe_ranks(std::span<const uint64_t> ranks) {
  std::vector<std::string> runs;
  size_t first = 0;
  while (first < ranks.size() && runs.size() < kMostRuns) {
    size_t last = first;
    while (last + 1 < ranks.size() && ranks[last + 1] <= ranks[last] + 1) ++last;
    runs.push_back(ranks[first] == ranks[last] ? fmt::format("{}", ranks[first])
                                               : fmt::format("{}-{}", ranks[first], ranks[last]));
    first = last + 1;
  }
  return fmt::format(
      "rank{} {}{}", ranks.size() == 1 ? "" : "s", fmt::join(runs, ", "),
      first == ranks.size() ? "" : fmt::format(" and {} more", ranks.size() - first));
}

std::string describe_members(std::span<const Member> members, std::span<const size_t> chosen) {
  std::vector<uint64_t> ranks;
  std::vector<std::string> parts;
  size_t unnamed = 0;
  for (const size_t index : chosen) {
    if (members[index].is_rank()) {
      ranks.push_back(*members[index].name->rank);
    } else if (parts.size() < kMostNames) {
      parts.push_back(members[index].describe());
    } else {
      ++unnamed;
    }
  }
  std::ranges::sort(ranks);
  if (!ranks.empty()) parts.insert(parts.begin(), describe_ranks(ranks));
  if (unnamed != 0) parts.push_back(counted(unnamed, "other"));
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace unpin
