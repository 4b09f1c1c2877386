#pragma once

#include <functional>
#include <variant>

#include "capture/target/mirrors.h"
#include "capture/target/target.h"
#include "snapshot/snapshot.h"

namespace unpin {
namespace reuse {
struct Baseline;
}

/// A capture as it stands before the native search: the decoded edges and their names, but no
/// sites. Two totals stand in for what the search would add.
struct Preview {
  const Snapshot& draft;
  uint64_t cached_names;  // the references to strings in the interpreter's own caches
  uint64_t native_bytes;  // in neither objects nor buffers
};

/// Whether `lost_counts` is to have the stacks on which sampled objects were made. Only a watched
/// step can tell whether a count was lost there, so a caller that asks for them must sift them.
enum class Births : bool { Omitted, Kept };

struct CaptureOptions {
  Births births = Births::Omitted;
  Mirrors* spare = nullptr;       // for a series; each process needs its own
  bool accounts_for_host = true;  // otherwise the snapshot has no `host`

  // Each of these may throw, to end the capture there.
  /// When the target runs again, if that is before its heap is read.
  std::function<void()> on_release{};
  /// Before the target is stopped once more, because the copy lacked something.
  std::function<void()> on_retry{};
  /// A capture that has lost its target, or knows that it must start again, does not call it.
  std::function<void(const Preview&)> preview{};
};

/// Reads the target's heap at a moment when no collection is under way. A running target is held
/// only while its memory is read.
Result<Snapshot> capture(Target& target, Progress& progress, const CaptureOptions& options = {});

/// What one look at a process leaves for the next.
struct Lookback {
  Mirrors spare;
  bool may_repeat = true;  // otherwise no look prepares a baseline
  std::shared_ptr<const reuse::Baseline> baseline;
};

/// A moment at which a capture would only have repeated the last snapshot.
struct Repeat {
  uint64_t captured_at = 0;
  uint64_t resident_bytes = 0;
};

using Look = std::variant<Snapshot, Repeat>;

/// Like `capture`, but much quicker if the heap is still as `last` has it. That is the last
/// snapshot which this gave with `lookback`, or null to ask for a new one.
Result<Look> look_again(Target& target, Lookback& lookback, const Snapshot* last,
                        Progress& progress);

/// Refuses what `capture` would refuse at once, without stopping the target.
Result<> check_readable(Target& target);

/// False only if the target can be read, and has not loaded Python.
bool may_run_python(Target& target);

}  // namespace unpin
