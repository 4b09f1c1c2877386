#include "commands/run/workers.h"

#include <fmt/format.h>

#include <bit>
#include <filesystem>

#include "analysis/review/suppressions.h"
#include "base/text.h"
#include "capture/capture.h"
#include "capture/target/proc_files.h"

namespace unpin {
namespace {

// A snapshot of each is kept, and data loaders may start anew at every epoch.
constexpr size_t kMostWorkersAlive = 16, kMostWorkers = 64;
// Later ones are spaced out, since each costs as much as the program's own.
constexpr uint64_t kOpeningLooks = 16;

size_t count_libraries(Target& target) {
  return std::ranges::count_if(
      target.mappings().value_or(std::vector<Mapping>()),
      [](const Mapping& mapping) { return mapping.writable && mapping.inode != 0; });
}

/// A worker starts with a copy of all that its parent holds, so only what grows is its own.
bool is_news_of(const ProcessRole& role, const Finding& finding) {
  if (finding.verdict == Verdict::Held || finding.is_minor) return false;
  return role.kind != ProcessRole::Kind::Worker || finding.is_growing_suspect() ||
         is_leak(finding.growth->trend) || finding.growth->trend == Trend::Unsure;
}

void keep_news(RelativeReport& relative) {
  StepsReport& own = relative.report;
  std::erase_if(own.findings, [&](const Finding& each) { return !is_news_of(*own.role, each); });
  own.folded = {};
  if (own.findings.empty()) relative.snapshot.reset();
}

RelativeReport judge_worker(const Workers::Worker& worker, const Request& request,
                            Progress& progress) {
  const Recorder& recorder = worker.recorder;
  RelativeReport relative{recorder.series().shared_last(),
                          recorder.report(request, false, progress)};
  relative.report.role = worker.role;
  keep_news(relative);
  return relative;
}

/// Moves to `shared` what an earlier report shows as at least as serious.
void share_findings(const std::vector<Finding>& earlier, RelativeReport& relative) {
  std::erase_if(relative.report.findings, [&](const Finding& finding) {
    const auto same = std::ranges::find(earlier, finding.signature, &Finding::signature);
    if (same == earlier.end() || same->is_minor || same->verdict > finding.verdict) return false;
    relative.shared.push_back(finding.signature);
    return true;
  });
  if (relative.report.findings.empty()) relative.snapshot.reset();
}

}  // namespace

std::string folder_of_relative(const std::string& folder, const NamedProcess& process) {
  if (folder.empty() || process.name.is_rank()) return folder;
  return std::filesystem::path(folder) / "workers" / std::to_string(process.pid);
}

void Workers::look(pid_t leader, uint64_t step, const Recorder& model, Host& host,
                   Progress& progress, const std::function<bool(pid_t)>& makes_own_steps) {
  std::set<pid_t> passed_over{leader};
  const auto is_worker = [&](pid_t pid) {
    if (pid != leader && makes_own_steps && makes_own_steps(pid)) {
      for (const NamedProcess& under : name_tree(pid, [](pid_t) { return true; }))
        passed_over.insert(under.pid);
    }
    // The leader is named too, so that no worker takes its rank.
    if (passed_over.contains(pid) || alive_.contains(pid)) return true;
    const Result<std::unique_ptr<Target>> target = host.open_process(pid);
    return target && may_run_python(**target) && !has_exited(pid);
  };
  for (const NamedProcess& process : name_tree(leader, is_worker)) {
    if (passed_over.contains(process.pid)) continue;
    if (!alive_.contains(process.pid)) {
      if (alive_.size() == kMostWorkersAlive || admitted_ == kMostWorkers) {
        left_out_.insert(process.pid);
        continue;
      }
      ++admitted_;
      left_out_.erase(process.pid);
      const bool is_rank = process.name.is_rank();
      const ProcessRole role{is_rank ? ProcessRole::Kind::Rank : ProcessRole::Kind::Worker,
                             process.name, static_cast<uint64_t>(process.pid),
                             folder_of_relative(model.folder(), {process.pid})};
      alive_.emplace(process.pid, Worker{role, model.sibling(role.folder, std::nullopt)});
    }
    read(alive_.at(process.pid), step, host, progress);
  }
}

void Workers::read(Worker& worker, uint64_t step, Host& host, Progress& progress) {
  const uint64_t looks = ++worker.looks;
  const bool is_rank = worker.role.kind == ProcessRole::Kind::Rank;
  if (!is_rank && looks > kOpeningLooks && looks % (std::bit_floor(looks) / 4) != 0) return;
  const Result<> seen =
      host.open_process(worker.role.pid).and_then([&](const std::unique_ptr<Target>& target) {
        // A process that still loads libraries is starting up, which is no growth.
        const size_t libraries = count_libraries(*target);
        if (std::exchange(worker.libraries, libraries) < libraries &&
            worker.recorder.measured() < 3)
          worker.recorder.extend_warmup(step);
        return worker.onlooker.look(*target, worker.recorder, step, progress);
      });
  if (seen) {
    worker.failures = 0;
  } else if (++worker.failures > 1) {  // once, it may be starting or ending
    worker.error = seen.error();
  }
}

void Workers::retire_ended(const Request& request, Progress& progress) {
  std::erase_if(alive_, [&](const auto& entry) {
    const auto& [pid, worker] = entry;
    if (!has_exited(pid) || worker.error || worker.recorder.save_error()) return false;
    if (worker.recorder.is_empty()) return true;
    RelativeReport relative = judge_worker(worker, request, progress);
    for (const RelativeReport& earlier : ended_) share_findings(earlier.report.findings, relative);
    ended_.push_back(std::move(relative));
    return true;
  });
}

void Workers::add_to(StepsReport& report, const Request& request, Progress& progress) const {
  for (const RelativeReport& relative : ended_) add_relative(report, relative);
  for (const auto& [pid, worker] : alive_) {
    if (!worker.recorder.is_empty()) add_relative(report, judge_worker(worker, request, progress));
    if (worker.error) {
      report.doubts.push_back(
          fmt::format("unpin could not read {}. {}", worker.role.describe(), worker.error->cause));
    }
    if (const std::optional<Error>& error = worker.recorder.save_error())
      report.warnings.push_back(error->cause);
  }
  if (left_out_.empty()) return;
  report.warnings.push_back(fmt::format(
      "{} more went unread: unpin reads {} workers at a time, and {} in all. "
      "`unpin watch --pid {}` reads one of them.",
      format_count(left_out_.size()), kMostWorkersAlive, kMostWorkers, *left_out_.rbegin()));
}

void Workers::remove_files() {
  for (auto& [pid, worker] : alive_) worker.recorder.remove_files();
}

void add_relative(StepsReport& report, RelativeReport relative) {
  keep_news(relative);
  StepsReport& own = relative.report;
  // An entry has matched if it did in any process.
  for (size_t index = 0; index < own.review.suppressions.size(); ++index) {
    Suppression& entry = report.review.suppressions[index];
    if (entry.matched || !own.review.suppressions[index].matched) continue;
    for (const std::string& warning : describe_unmatched({&entry, 1}))
      std::erase(report.warnings, warning);
    entry.matched = true;
  }
  for (const std::string& warning : describe_unmatched(own.review.suppressions))
    std::erase(own.warnings, warning);
  std::erase_if(own.warnings, [&](const std::string& warning) {
    return std::ranges::count(report.warnings, warning) != 0;
  });
  // A worker's resident memory grows as it copies its parent's pages, which is no leak.
  if (own.role->kind == ProcessRole::Kind::Rank && own.findings.empty()) {
    for (const std::string& doubt : own.doubts) {
      if (std::ranges::count(report.doubts, doubt) == 0)
        report.doubts.push_back(fmt::format("In {}: {}", own.role->describe(), doubt));
    }
  }
  share_findings(report.findings, relative);
  for (RelativeReport& earlier : report.relatives)
    share_findings(earlier.report.findings, relative);
  for (RelativeReport& earlier : report.relatives) share_findings(own.findings, earlier);
  report.relatives.push_back(std::move(relative));
}

}  // namespace unpin
