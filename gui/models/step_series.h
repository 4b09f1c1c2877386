#pragma once

#include <memory>
#include <optional>

#include "analysis/growth/growth_report.h"
#include "models/held_steps.h"
#include "models/listing.h"

namespace unpin::gui {

/// A series that has been read and judged, and is not changed afterwards. It keeps at most two
/// snapshots decoded, however many steps it has.
class StepSeries : public std::enable_shared_from_this<StepSeries> {
 public:
  using Files = std::shared_ptr<const std::vector<HeldStep>>;

  /// Reads every step, and lists the last. `paths` are what `files` were opened from.
  static Result<Listing> read(std::vector<std::string> paths, Files files, Progress& progress);

  const std::vector<std::string>& paths() const { return paths_; }
  /// The first is the baseline.
  const std::vector<Step>& steps() const { return series_.steps(); }
  const std::shared_ptr<const HostState>& host_at_baseline() const {
    return series_.host_at_baseline();
  }

  /// The findings of one step, with the verdicts of the whole series.
  Result<Listing> list(size_t index, const LeakOptions& options, Progress& progress) const;
  /// The same, for a caller that has the step's snapshot.
  Listing list(size_t index, const std::shared_ptr<const Snapshot>& snapshot,
               const LeakOptions& options, Progress& progress) const;

 private:
  Listing list_last(const LeakOptions& options, Progress& progress) const;
  Listing list_earlier(size_t index, const std::shared_ptr<const Snapshot>& snapshot,
                       const LeakOptions& options, Progress& progress) const;
  std::vector<Finding> plain_growers(size_t index, const std::shared_ptr<const Snapshot>& snapshot,
                                     Progress& progress) const;
  const Finding* at_the_end(const Finding& finding) const;
  void judge_by_the_end(const Snapshot& snapshot, Finding& finding) const;

  std::vector<std::string> paths_;
  Files files_;
  Series series_;
  std::shared_ptr<const Snapshot> last_;
  std::optional<Series> baseline_;  // of the first step alone; kept only if plain objects grow
  GrowthReport judged_;
};

/// Whether it is of plain objects that grow, which no single snapshot has as a finding.
bool is_from_census(const Finding& finding);

/// Whether two steps' findings are of one holder.
bool is_same_finding(const Finding& one, const Finding& other);

}  // namespace unpin::gui
