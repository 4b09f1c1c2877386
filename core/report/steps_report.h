#pragma once

#include <optional>
#include <string>

#include "analysis/growth/cut_plan.h"
#include "analysis/growth/growth_report.h"
#include "analysis/peak/peak_report.h"
#include "base/process_name.h"
#include "report/repair.h"
#include "report/text/gpu_text.h"

namespace unpin {

/// How a program that unpin launched came to its end.
struct ProgramEnd {
  int status = 0;
  int signal = 0;
  bool by_unpin = false;  // after the last of --steps
  bool ran_out_of_time = false;

  bool failed() const { return !by_unpin && (status != 0 || signal != 0); }
};

struct PeakMomentReport {
  std::shared_ptr<const Snapshot> snapshot;
  PeakReport report;
};

/// The step that unpin chose by itself.
struct ChosenStep {
  std::string description;  // "each step of the optimizer"
  std::string at;           // as --at would name it
};

/// Which of a job's processes a report is of.
struct ProcessRole {
  enum class Kind : uint8_t { Main, Rank, Worker };

  Kind kind = Kind::Main;
  ProcessName name;
  uint64_t pid = 0;
  std::string folder;  // of its saved steps

  /// "the main process", "rank 1", "worker 77" or "worker 77 of rank 1".
  std::string describe() const;
};

struct RelativeReport;

/// What `run`, `diff`, `watch` and `steps` print.
struct StepsReport : GrowthReport {
  std::optional<ProgramEnd> program;
  std::optional<std::vector<Proof>> proofs;  // with --prove
  bool shows_all = false;                    // no finding is cut down to a line
  bool only_last_step = false;               // of the table, as after `unpin step`
  std::vector<GpuChange> gpu_changes;        // from the baseline to the last step
  BreakdownChange host_change;               // likewise; it has no lines for older files
  std::optional<GpuMoment> moment;           // with --on-oom
  std::optional<PeakMomentReport> peak;      // with --peak
  std::optional<ProcessName> rank;           // under a launcher
  std::optional<Repairs> repairs;            // of `fix`
  std::optional<ChosenStep> chosen_step;
  std::optional<ProcessRole> role;        // of a process that was followed live
  std::vector<RelativeReport> relatives;  // the job's other processes

  bool has_leak_in_relative() const;
};

/// A worker or another rank. Its findings are only those that are news beside the first report.
struct RelativeReport {
  std::shared_ptr<const Snapshot> snapshot;  // its last; null if no finding needs it
  StepsReport report;
  std::vector<std::string> shared;  // the signatures that it has too, and another report shows
};

/// What `run` prints for --peak, --on-oom or --cupti when there is no step.
struct SteplessReport {
  std::optional<GpuMoment> moment;
  ProgramEnd program;
  std::optional<PeakMomentReport> peak;
  std::optional<Repairs> repairs;  // of `fix --peak`
};

std::string to_text(const SteplessReport& report, TextStyle style);
std::string to_json(const SteplessReport& report);

/// Of one process, without its relatives.
std::string to_text_alone(const Snapshot& snapshot, const StepsReport& report, TextStyle style);
std::string to_text(const Snapshot& snapshot, const StepsReport& report, TextStyle style);
std::string to_json(const Snapshot& snapshot, const StepsReport& report);

/// "step 3: cpu 28.0 MiB (+8.0 MiB) · Meter.total +8.0 MiB", for the last of `steps`.
std::string describe_last_step(std::span<const Step> steps);

}  // namespace unpin
