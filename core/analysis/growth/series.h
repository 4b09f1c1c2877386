#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnosis/leaks.h"
#include "analysis/gpu/gpu_change.h"
#include "analysis/growth/census.h"

namespace unpin {

/// What one holder gained or lost since the snapshot before.
struct Change {
  std::string label;
  std::string signature;  // empty for plain objects
  int64_t bytes = 0;
  int64_t entries = 0;
  int64_t objects = 0;
  std::vector<std::string> containers;  // that the holder is inside
  int64_t native_bytes = 0;
  std::string brief_label;  // for a reader, where `label` may list many holders

  bool is_of_payload() const { return bytes != 0 || native_bytes != 0; }
};

/// What is kept of a snapshot when the next one replaces it.
struct Step {
  struct Device {
    std::string name;
    uint64_t bytes = 0;
    uint64_t buffers = 0;
  };

  uint64_t number = 0;
  bool is_warmup = false;
  bool is_watched = false;  // so the agent's own memory came in it
  bool is_repeat = false;   // the snapshot before still held, so it has none of its own
  uint64_t captured_at = 0;
  uint64_t objects = 0;
  uint64_t resident_bytes = 0;  // 0 when it is not known
  uint64_t freed_bytes = 0;     // at least, since the snapshot before
  std::vector<Device> devices;
  std::vector<Change> changes;  // the largest few
  std::string file;             // where it is saved, if it is

  uint64_t bytes_on(std::string_view device) const;
};

/// All of a step that takes time. It needs no other step, so several can be made at once.
struct StepAnalysis {
  StepAnalysis(std::shared_ptr<const Snapshot> snapshot, Progress& progress);

  std::shared_ptr<const Snapshot> snapshot;
  LeakReport report;
  std::optional<Census> census;
  GpuReport gpu;
  std::optional<Ages::Sample> ages;
};

/// Snapshots of one program, step after step. Only the last is kept whole, so memory stays flat.
class Series {
 public:
  /// The last step of the warm-up, or else the first, is the baseline that growth is counted from.
  void add(StepAnalysis analysis, Step step);
  void add(std::shared_ptr<const Snapshot> snapshot, Step step, Progress& progress) {
    add(StepAnalysis(std::move(snapshot), progress), std::move(step));
  }
  /// As if the last snapshot were added again, with the time and resident bytes that `step` has.
  void repeat(Step step);

  const std::vector<Step>& steps() const { return steps_; }
  /// The steps from the baseline on.
  std::span<const Step> judged_steps() const { return std::span(steps_).subspan(baseline_); }
  const Snapshot& last() const { return *last_; }
  const std::shared_ptr<const Snapshot>& shared_last() const { return last_; }
  void forget_file(const std::string& file);

  const History& by_signature() const { return by_signature_; }
  /// It knows only the places that have changed since the baseline.
  const History& by_place() const { return by_place_; }
  const Hindsight& hindsight() const { return hindsight_; }
  /// Whether the last step added `bytes` or more to a holder that has now risen so `times` times.
  bool has_risen(uint64_t bytes, size_t times) const {
    return by_signature_.has_risen(bytes, times) || by_place_.has_risen(bytes, times);
  }
  const Census& census() const { return *census_; }
  /// Each finding as it was at its peak, without its nodes. The ids in its fixes are of that
  /// snapshot, and must not be looked up.
  const std::map<uint64_t, Finding>& peaks() const { return peaks_; }
  /// The bytes of `buffers`, which are the last snapshot's, that each judged step had already.
  std::vector<Point> bytes_by_age(std::span<const NodeId> buffers) const;
  /// From the baseline to the last step.
  std::vector<GpuChange> gpu_changes() const { return compare_gpus(gpu_at_baseline_, gpu_); }
  const std::shared_ptr<const HostState>& host_at_baseline() const { return host_at_baseline_; }
  /// What makes the snapshots hard to compare.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  using BufferKey = std::tuple<Address, Address, uint64_t>;

  void set_baseline(const Snapshot& snapshot);
  void add_tallies(uint64_t step, History::Tallies tallies, bool is_baseline);
  void add_findings(std::vector<Finding> findings, Step& step, bool is_baseline);
  void add_census(Census census, const Snapshot& snapshot, Step& step, bool is_baseline);
  void note_births(const Snapshot& snapshot, Step& step);
  void compare_processes(const ProcessInfo& next);

  std::vector<Step> steps_;
  size_t baseline_ = 0;
  std::shared_ptr<const Snapshot> last_;
  std::optional<Census> census_;
  History by_signature_;
  History by_place_;
  Hindsight hindsight_;
  std::map<uint64_t, Finding> peaks_;
  absl::flat_hash_map<BufferKey, size_t> born_;  // the index of each buffer's first step
  std::shared_ptr<const HostState> host_at_baseline_;
  GpuReport gpu_at_baseline_;
  GpuReport gpu_;
  std::vector<std::string> warnings_;
};

/// A finding's key in `Series::by_signature`.
uint64_t key_of(const Finding& finding);
/// The key there of all the findings that were grouped by these edges, taken together.
uint64_t key_of(const EdgeClass& edges);

/// The labels of a finding's first fix, or else what stands for them.
std::string holder_of(const Finding& finding);

}  // namespace unpin
