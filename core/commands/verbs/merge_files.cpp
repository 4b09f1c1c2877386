#include <fmt/format.h>

#include <atomic>
#include <deque>
#include <filesystem>
#include <future>
#include <set>
#include <thread>

#include "base/text.h"
#include "capture/target/proc_files.h"
#include "commands/verbs/job_files.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kMostAtOnce = 8;
// Two snapshots and their analysis take about a third of this, for each byte of the file.
constexpr uint64_t kMemoryForFileByte = 64;
constexpr uint64_t kMostRanks = uint64_t{1} << 20U;

struct Reading {
  std::optional<MemberReport> report;
  std::vector<Unreadable> unreadable;
};

/// A leak outweighs a clean report, and steps outweigh one snapshot.
auto weight_of(const MemberReport& report) {
  return std::pair(std::ranges::any_of(report.findings, &Finding::fails_check),
                   report.member.judged_steps);
}

/// Takes the best that a member wrote: its steps, else the most telling of its other files.
class MemberReader {
 public:
  MemberReader(const MemberFiles& files, const MergeOptions& options, Progress& progress)
      : files_(files), options_(options), progress_(progress) {}

  Reading read() && {
    const std::vector<StepFile> series = files_.steps.empty() ? by_age() : files_.steps;
    if (series.size() > options_.warmup)
      read_series(std::span(series).subspan(options_.warmup - 1));
    for (const std::string& path : files_.out_of_memory) read_one(path);
    for (size_t count = series.size() > options_.warmup ? 0 : series.size(); count != 0; --count)
      read_one(series[count - 1].path);
    const bool has_steps = reading_.report && reading_.report->member.judged_steps != 0;
    for (const std::string& path : files_.reports) read_report(path, has_steps);
    if (reading_.report) complete(*reading_.report);
    return std::move(reading_);
  }

 private:
  template <typename Value>
  bool check(const std::string& path, const Result<Value>& result) {
    if (!result) reading_.unreadable.push_back({path, result.error()});
    return result.has_value();
  }

  /// Names such as `before` and `after` do not sort.
  std::vector<StepFile> by_age() {
    if (files_.snapshots.size() == 1) return {{1, files_.snapshots.front()}};
    std::set<std::tuple<uint64_t, std::filesystem::file_time_type, std::string>> ages;
    for (const std::string& path : files_.snapshots) {
      const Result<Snapshot> snapshot = load_snapshot(path, progress_);
      std::error_code ignored;
      if (check(path, snapshot))
        ages.emplace(snapshot->process.captured_at, std::filesystem::last_write_time(path, ignored),
                     path);
    }
    std::vector<StepFile> series;
    series.reserve(ages.size());
    for (const auto& age : ages) series.push_back({series.size() + 1, std::get<std::string>(age)});
    return series;
  }

  void read_series(std::span<const StepFile> files) {
    Series series;
    for (const StepFile& file : files) {
      Result<Snapshot> snapshot = load_snapshot(file.path, progress_);
      if (!check(file.path, snapshot)) continue;
      series.add(std::make_shared<const Snapshot>(std::move(*snapshot)),
                 {.number = file.step, .is_warmup = series.steps().empty()}, progress_);
      used_.push_back(file.path);
    }
    if (!used_.empty()) reading_.report = summarise(series, options_, progress_);
  }

  void read_one(const std::string& path) {
    if (reading_.report) return;
    const Result<Snapshot> snapshot = load_snapshot(path, progress_);
    if (!check(path, snapshot)) return;
    reading_.report = summarise(*snapshot, options_, progress_);
    used_.push_back(path);
  }

  void read_report(const std::string& path, bool has_steps) {
    Result<MemberReport> report = read_member_report(path, options_);
    if (!check(path, report)) return;
    has_failed_ |= report->member.has_failed;
    if (has_steps || (reading_.report && weight_of(*report) <= weight_of(*reading_.report))) return;
    reading_.report = std::move(*report);
    used_ = {path};
    if (files_.all().size() > 1)
      reading_.report->warnings.push_back(
          fmt::format("Of its files, only {} is reported.", printable(path)));
  }

  void complete(MemberReport& report) {
    if (files_.member.name) report.member.name = files_.member.name;
    report.member.path = files_.member.path;
    report.member.files = std::move(used_);
    for (const std::string& path : files_.out_of_memory) {
      report.warnings.push_back(
          fmt::format("It ran out of memory: `unpin gpu {}` shows what held it.", printable(path)));
    }
    if (!files_.steps.empty() && !files_.snapshots.empty())
      report.warnings.emplace_back("Its steps were read, and not its other snapshots.");
    report.member.has_failed = has_failed_;
    if (has_failed_) report.warnings.emplace_back("Its program failed.");
    const bool is_series = !files_.steps.empty() || files_.snapshots.size() > 1;
    if (is_series && report.member.judged_steps == 0 && !report.member.lacks_steps) {
      report.member.lacks_steps = true;
      report.warnings.emplace_back("No step followed the warm-up, so growth could not be judged.");
    }
  }

  const MemberFiles& files_;
  const MergeOptions& options_;
  Progress& progress_;
  Reading reading_;
  std::vector<std::string> used_;
  bool has_failed_ = false;
};

/// Members that are being read, the earliest first.
class Readers : public Progress {
 public:
  ~Readers() override {
    is_stopped_ = true;
    pending_.clear();
  }

  size_t size() const { return pending_.size(); }

  void start(const MemberFiles& files, const MergeOptions& options) {
    pending_.push_back(std::async(std::launch::async, [this, &files, &options] {
      return MemberReader(files, options, *this).read();
    }));
  }

  Reading next(Progress& progress, double fraction) {
    do {
      progress.at("merging ranks", fraction);
    } while (pending_.front().wait_for(50ms) != std::future_status::ready);
    Reading reading = pending_.front().get();
    pending_.pop_front();
    return reading;
  }

 private:
  bool interrupted() override { return is_stopped_; }

  std::atomic<bool> is_stopped_ = false;
  std::deque<std::future<Reading>> pending_;
};

size_t members_at_once(const JobFiles& job) {
  uint64_t largest = 1;
  for (const MemberFiles& files : job.members) {
    for (const std::string& path : files.all()) {
      std::error_code error;
      const uint64_t size = std::filesystem::file_size(path, error);
      if (!error) largest = std::max(largest, size);
    }
  }
  return std::max<uint64_t>(1, std::min({kMostAtOnce, uint64_t{std::thread::hardware_concurrency()},
                                         spare_memory() / kMemoryForFileByte / largest}));
}

std::vector<uint64_t> find_missing_ranks(const JobFiles& job, const JobReport& report) {
  std::set<uint64_t> present;
  uint64_t count = 0;
  const auto note = [&](const Member& member) {
    if (!member.is_rank()) return;
    present.insert(*member.name->rank);
    count = std::max({count, *member.name->rank + 1, member.name->ranks.value_or(0)});
  };
  for (const MemberFiles& files : job.members) note(files.member);
  std::ranges::for_each(report.members, note);
  std::vector<uint64_t> missing;
  for (uint64_t rank = 0; rank < std::min(count, kMostRanks); ++rank) {
    if (!present.contains(rank)) missing.push_back(rank);
  }
  return missing;
}

}  // namespace

JobReport merge_files(const JobFiles& job, const MergeOptions& options, Progress& progress) {
  Merger merger(options.leaks.min_bytes, options.review);
  std::vector<Unreadable> unreadable = job.unreadable;
  const size_t total = job.members.size();
  const size_t at_once = members_at_once(job);
  Readers readers;
  for (size_t done = 0; done < total; ++done) {
    while (readers.size() < at_once && done + readers.size() < total)
      readers.start(job.members[done + readers.size()], options);
    Reading reading =
        readers.next(progress, static_cast<double>(done) / static_cast<double>(total));
    if (reading.report) merger.add(std::move(*reading.report));
    std::ranges::move(reading.unreadable, std::back_inserter(unreadable));
  }
  JobReport report = std::move(merger).finish();
  report.unreadable = std::move(unreadable);
  report.missing_ranks = find_missing_ranks(job, report);
  return report;
}

}  // namespace unpin
