#include "report/family.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/ranks/job_report.h"
#include "base/text.h"

namespace unpin {

std::string ProcessRole::describe() const {
  if (kind == Kind::Main) return "the main process";
  if (kind == Kind::Rank) return name.describe();
  return fmt::format("worker {}{}", pid, name.rank ? fmt::format(" of rank {}", *name.rank) : "");
}

bool StepsReport::has_leak_in_relative() const {
  return std::ranges::any_of(relatives,
                             [](const RelativeReport& each) { return each.report.has_leak(); });
}

std::vector<FamilyFinding> findings_of_family(const StepsReport& report) {
  std::vector<FamilyFinding> all;
  const auto add = [&](const StepsReport& own, const RelativeReport* relative) {
    for (const Finding& finding : own.findings) {
      FamilyFinding& each = all.emplace_back(FamilyFinding{&finding, relative, {&*own.role}});
      for (const RelativeReport& other : report.relatives) {
        if (finding.verdict != Verdict::Held &&
            std::ranges::count(other.shared, finding.signature) != 0)
          each.processes.push_back(&*other.report.role);
      }
    }
  };
  add(report, nullptr);
  const size_t own = all.size();
  for (const RelativeReport& relative : report.relatives) add(relative.report, &relative);
  if (all.size() == own) return all;
  std::ranges::stable_sort(all, {}, [](const FamilyFinding& each) {
    return std::pair(!each.finding->fails_check(), !each.finding->is_growing_suspect());
  });
  return all;
}

std::string describe_processes(std::span<const ProcessRole* const> roles) {
  constexpr size_t kMostWorkersNamed = 4;
  if (roles.size() == 1) return roles.front()->describe();
  std::vector<std::string> parts;
  std::vector<uint64_t> ranks, workers;
  for (const ProcessRole* role : roles) {
    if (role->kind == ProcessRole::Kind::Main) parts.push_back(role->describe());
    if (role->kind == ProcessRole::Kind::Rank) ranks.push_back(role->name.rank.value_or(0));
    if (role->kind == ProcessRole::Kind::Worker) workers.push_back(role->pid);
  }
  std::ranges::sort(ranks);
  std::ranges::sort(workers);
  if (!ranks.empty()) parts.push_back(describe_ranks(ranks));
  if (workers.size() > kMostWorkersNamed) {
    parts.push_back(counted(workers.size(), "worker"));
  } else if (!workers.empty()) {
    parts.push_back(
        fmt::format("worker{} {}", workers.size() == 1 ? "" : "s", fmt::join(workers, ", ")));
  }
  return fmt::format("{}", fmt::join(parts, " and "));
}

}  // namespace unpin
