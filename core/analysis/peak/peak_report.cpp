#include "analysis/peak/peak_report.h"

#include <fmt/format.h>

#include "analysis/peak/contents.h"
#include "analysis/peak/savings.h"
#include "base/text.h"
#include "snapshot/gpu_state.h"
#include "snapshot/running.h"

namespace unpin {
namespace {

constexpr size_t kMostPeakFixes = 8;

std::vector<NativeOrigin::Frame> python_frames_on(const Snapshot& snapshot, StackId stack) {
  std::vector<NativeOrigin::Frame> frames;
  for (; stack != StackId::None; stack = snapshot.stacks[stack].caller) {
    const StackFrame& frame = snapshot.stacks[stack];
    if (frame.scope == ScopeId::None) continue;
    const Scope& scope = snapshot.scopes[frame.scope];
    frames.push_back({std::string(snapshot.strings[scope.name]),
                      std::string(snapshot.strings[scope.file]), frame.line});
  }
  return frames;
}

/// What must go for the failed request to fit. A pool may have had the bytes, and not in one piece.
uint64_t shortfall_of(const Snapshot& snapshot, const PeakReport& report) {
  const uint64_t room = snapshot.gpu ? snapshot.gpu->room_on(report.device).value_or(0) : 0;
  return report.requested_bytes - (room < report.requested_bytes ? room : 0);
}

void rank_fixes(const Snapshot& snapshot, std::vector<PeakFix> all, PeakReport& report) {
  const uint64_t least = std::max<uint64_t>(report.bytes / 100, 64U << 10U);
  const auto worth = [&](const PeakFix& fix) {
    return report.is_failure ? fix.fix.frees_bytes : fix.lowers_peak_bytes;
  };
  // A further change has to earn its place.
  std::ranges::stable_sort(all, std::greater(), [&](const PeakFix& fix) {
    const uint64_t costs = least * (fix.fix.edges.size() - 1 + uint64_t{fix.is_guess});
    return std::pair(worth(fix) - std::min(worth(fix), costs), fix.fix.frees_bytes);
  });
  for (PeakFix& fix : all) {
    fix.makes_room = report.is_failure && report.requested_bytes != 0 &&
                     fix.fix.frees_bytes >= shortfall_of(snapshot, report);
    std::vector<PeakFix>& list =
        worth(fix) >= least || fix.makes_room ? report.fixes : report.no_savings;
    if ((fix.fix.frees_bytes >= least || fix.makes_room) && list.size() < kMostPeakFixes)
      list.push_back(std::move(fix));
  }
}

void note_what_is_missing(const PeakMoment& peak, PeakReport& report) {
  const Snapshot& snapshot = peak.snapshot;
  uint64_t on_other_devices = 0;
  for (const Buffer& buffer : snapshot.buffers) {
    if (buffer.device == peak.timeline.moment().device) {
      report.untimed_bytes += peak.block_of(buffer.node) == kNone ? buffer.bytes : 0;
    } else if (std::ranges::count(peak.timeline.other_devices, buffer.device,
                                  &DevicePeak::device) == 0) {
      on_other_devices += buffer.bytes;
    }
  }
  constexpr uint64_t kLeastWorthWarning = 4U << 20U;
  const uint64_t much = std::max(report.bytes / 10, kLeastWorthWarning);
  if (report.untimed_bytes > much) {
    report.warnings.push_back(fmt::format(
        "{} more is in buffers that the timeline lacks, and is not in the peak: those that are "
        "small, mapped by other code than PyTorch, or cut from a library's own pool. For "
        "TensorFlow, set "
        "TF_ENABLE_ONEDNN_OPTS=0.",
        format_bytes(report.untimed_bytes)));
  }
  if (on_other_devices > much && !report.is_failure) {
    report.warnings.push_back(fmt::format(
        "{} is on devices that have no timeline: only PyTorch reports its blocks there. `unpin "
        "gpu` and --on-oom show their holders.",
        format_bytes(on_other_devices)));
  }
  if (report.snapshot_bytes < report.bytes - report.bytes / 50) {
    report.warnings.push_back(
        fmt::format("No snapshot was taken at the very peak, so the holders and fixes are those of "
                    "the nearest, "
                    "at {} of its {}.",
                    format_bytes(report.snapshot_bytes), format_bytes(report.bytes)));
  }
}

}  // namespace

Result<> check_has_timeline(const Snapshot& snapshot) {
  if (snapshot.timeline) return {};
  return fail("This snapshot was not taken at a peak, and so has no timeline.",
              "Take one with `unpin run --peak --save DIR -- python train.py`, or in LLDB with "
              "`unpin step --peak`.");
}

PeakReport explain_peak(RetentionGraph& retention) {
  const PeakMoment peak(retention);
  const Snapshot& snapshot = peak.snapshot;
  const Timeline& timeline = peak.timeline;
  const std::vector<uint64_t> levels = levels_of(timeline);
  PeakReport report{.device = std::string(snapshot.strings[timeline.moment().device]),
                    .is_failure = timeline.moment().flags.has(MomentFlag::Failure),
                    .has_history = !timeline.moment().flags.has(MomentFlag::NoHistory)};
  const auto highest = std::ranges::max_element(levels);
  const bool is_now = report.is_failure || (levels[timeline.now()] == *highest &&
                                            timeline.blocks[timeline.now()].bytes != 0);
  const TimedBlock& block = timeline.blocks[is_now ? timeline.now() : highest - levels.begin()];
  report.bytes = is_now ? levels[timeline.now()] : *highest;
  report.requested_bytes = block.bytes;
  // A worker with no Python frame allocates for the thread that waits on it.
  const StackId stack = is_now && block.allocated_on == StackId::None
                            ? deepest_running_stack(snapshot)
                            : block.allocated_on;
  report.stack = python_frames_on(snapshot, stack);
  report.line = line_on(snapshot, stack);
  for (const DevicePeak& other : timeline.other_devices)
    report.other_devices.emplace_back(snapshot.strings[other.device], other.bytes);
  list_contents(peak, report);

  Wastes wastes;
  for (const auto find : {find_unused_graphs, find_stale_gradients, find_failed_attempts,
                          find_idle_variables, find_small_views})
    find(peak, wastes);
  rank_fixes(snapshot, weigh_wastes(peak, wastes), report);
  note_what_is_missing(peak, report);
  return report;
}

Curve curve_of(const Snapshot& snapshot, const PeakReport& report, std::span<const size_t> fixes) {
  std::vector<EarlyFree> frees;
  for (const size_t index : fixes)
    std::ranges::copy(report.fixes[index].frees, std::back_inserter(frees));
  return curve_of(*snapshot.timeline, report.band_of, report.bands, frees);
}

}  // namespace unpin
