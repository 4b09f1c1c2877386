#pragma once

#include "analysis/diagnosis/native_origin.h"
#include "analysis/gpu/fragmentation.h"
#include "analysis/peak/levels.h"
#include "analysis/peak/waste.h"
#include "base/result.h"

namespace unpin {

struct PeakShare {
  std::string name;
  uint64_t bytes = 0;
  std::optional<Location> allocated_at;  // the line that made most of them
};

struct PeakHolder : PeakShare {
  uint64_t blocks = 0;
  std::optional<Trace> trace;  // to its largest buffer
};

/// Changes that together lower the peak, or free memory at it.
struct PeakFix {
  Fix fix;                       // `frees_bytes` is at the snapshot
  std::vector<WasteKind> kinds;  // of each edge
  Editing editing = Editing::Safe;
  bool is_guess = false;
  uint64_t lowers_peak_bytes = 0;
  bool moves_peak = false;
  std::optional<Location> next_peak;  // where to, if that has a line
  bool makes_room = false;            // for the allocation that failed
  std::vector<EarlyFree> frees;       // over the whole run
  std::optional<Trace> trace;

  // Filled in by `unpin fix`.
  std::optional<uint64_t> measured_bytes;
  std::string rejection;
};

struct PeakReport {
  std::string device;
  uint64_t bytes = 0;
  std::vector<NativeOrigin::Frame> stack;  // the innermost first
  std::optional<Location> line;
  bool is_failure = false;
  uint64_t requested_bytes = 0;  // of the block that was being allocated, or that failed

  /// Each of these adds up to `snapshot_bytes`, which is less than `bytes` if the very peak was
  /// missed.
  uint64_t snapshot_bytes = 0;
  std::vector<PeakShare> roles;
  std::vector<PeakShare> modules;  // except for this one, which has only what is a module's
  std::vector<PeakHolder> holders;

  std::vector<PeakFix> fixes;       // the best first
  std::vector<PeakFix> no_savings;  // they free memory at the peak, which then only moves

  /// The first holders have a band each, and the last band is the rest.
  std::vector<uint8_t> band_of;
  size_t bands = 1;
  bool has_history = true;

  uint64_t untimed_bytes = 0;  // in buffers on the device that the timeline lacks
  std::vector<std::pair<std::string, uint64_t>> other_devices;
  std::optional<Fragmentation> fragmentation;  // of PyTorch's pool, on a GPU
  std::vector<std::string> warnings;
  std::string file;  // where the snapshot is saved, if it is
};

Result<> check_has_timeline(const Snapshot& snapshot);

/// The snapshot must have a timeline.
PeakReport explain_peak(RetentionGraph& retention);

/// As the run was, or as it would be with these fixes.
Curve curve_of(const Snapshot& snapshot, const PeakReport& report,
               std::span<const size_t> fixes = {});

}  // namespace unpin
