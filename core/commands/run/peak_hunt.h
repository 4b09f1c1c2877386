#pragma once

#include <functional>

#include "capture/timeline/timeline_log.h"
#include "commands/verbs/verbs.h"
#include "launch/agent.h"
#include "report/steps_report.h"

namespace unpin {

/// What a launch does for --peak: it has the timeline recorded, and keeps the best snapshot.
class PeakHunt {
 public:
  using Look = std::function<Result<Snapshot>()>;

  /// Has the agent's program write the timeline, if the request needs one.
  static Result<std::optional<PeakHunt>> prepare(const Request& request, Agent& agent,
                                                 sampler::Stops stops);

  const TimelineLog& log() const { return log_; }

  /// While a thread waits at `stop`, which is no failure.
  void consider(const TimelineLog::Stop& stop, const Look& look);
  /// As Python exits. A program that never held much has had no stop.
  void on_exit(const Look& look);

  /// The best snapshot of the device whose peak is wanted, with the timeline as it is now.
  Result<PeakMomentReport> conclude(const Request& request, bool ran_to_end,
                                    Progress& progress) const;

 private:
  struct Best {
    TimelineLog::Stop stop;
    Snapshot snapshot;
  };

  PeakHunt(TimelineLog log, sampler::Device device, bool is_in_debugger)
      : log_(std::move(log)), device_(device), is_in_debugger_(is_in_debugger) {}

  std::optional<sampler::Device> chosen_device() const;

  TimelineLog log_;
  sampler::Device device_;
  bool is_in_debugger_;
  std::map<sampler::Device, Best> best_;
  bool has_seen_exit_ = false;
  std::optional<Snapshot> at_exit_;
  std::optional<Error> error_;  // of the last snapshot that could not be taken
};

/// Whether a report on a GPU is to explain the fragmentation of PyTorch's pool too.
enum class WithPool : bool { No, Yes };

/// The report on a snapshot that has a timeline, with the edits that are safe.
PeakReport report_on_peak(const Snapshot& snapshot, const Request& request, Progress& progress,
                          WithPool with_pool = WithPool::Yes);

}  // namespace unpin
