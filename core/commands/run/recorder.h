#pragma once

#include <deque>

#include "commands/verbs/verbs.h"
#include "report/steps_report.h"

namespace unpin {

/// Takes the snapshots of a live process into a series, and saves them if it is asked to.
class Recorder {
 public:
  /// Makes the folder, and refuses one that has the steps of another run. It may be empty.
  static Result<Recorder> open(const Request& request, const std::string& folder,
                               std::optional<uint64_t> keep = std::nullopt);
  /// One more with the same options, for another series of the run. A folder is made when needed.
  Recorder sibling(std::string folder, std::optional<ProcessName> rank) const;

  /// Makes `step` the baseline, if it is recorded next.
  void extend_warmup(uint64_t step) { warmup_ = std::max(warmup_, step); }
  void move_files_to(const std::string& folder);
  void remove_files();

  /// The earlier steps of the warm-up need no snapshot.
  bool wants(uint64_t step) const { return step >= warmup_; }
  void record(Snapshot snapshot, uint64_t step, Progress& progress);
  /// A step at which the last snapshot still held. It has no file.
  void repeat(uint64_t step, uint64_t captured_at, uint64_t resident_bytes);

  const Series& series() const { return series_; }
  const std::string& folder() const { return folder_; }
  const std::optional<ProcessName>& rank() const { return rank_; }
  uint64_t warmup() const { return warmup_; }
  bool is_empty() const { return series_.steps().empty(); }
  /// The snapshots that followed the baseline.
  uint64_t measured() const { return is_empty() ? 0 : series_.judged_steps().size() - 1; }
  /// The mean time from one step to the next, since the baseline; 0 before there are two.
  double seconds_per_step() const;
  /// Why the first snapshot that could not be saved was not. The series goes on without the file.
  const std::optional<Error>& save_error() const { return save_error_; }

  StepsReport report(const Request& request, bool program_ended, Progress& progress) const;

 private:
  std::string in_folder(const std::string& file) const;
  void leave_folder() const;
  void note_time(uint64_t step);

  Series series_;
  uint64_t warmup_ = 1;
  std::string folder_;
  std::optional<ProcessName> rank_;
  std::optional<uint64_t> keep_;
  std::deque<std::string> saved_;
  std::optional<Error> save_error_;
  uint64_t host_room_ = 0;
  std::chrono::steady_clock::time_point baseline_at_, last_at_;
  bool owns_folder_ = false;  // it made the folder, which goes with the last file
};

StepsReport report_on(const Series& series, const Request& request, GrowthOptions options,
                      Progress& progress);

/// Delivers the report, with the status that --check asks for.
Result<ExitStatus> deliver_steps(const Snapshot& last, const StepsReport& report,
                                 const Request& request, Host& host);

}  // namespace unpin
