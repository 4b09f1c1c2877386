#include "commands/run/onlooker.h"

#include "commands/delivery.h"

namespace unpin {

Result<> Onlooker::look(Target& target, Recorder& recorder, uint64_t step, Progress& progress,
                        Children children) {
  const uint64_t under = children == Children::Counted ? count_python_children(target) : 0;
  // A file is to be of its own moment.
  lookback_.may_repeat = recorder.folder().empty();
  const bool may_repeat = std::exchange(has_recorded_last_, false) && lookback_.may_repeat &&
                          recorder.series().last().process.python_children == under;
  Result<Look> look =
      look_again(target, lookback_, may_repeat ? &recorder.series().last() : nullptr, progress);
  if (!look) return fail(look.error());
  if (Snapshot* snapshot = std::get_if<Snapshot>(&*look)) {
    snapshot->process.python_children = under;
    recorder.record(std::move(*snapshot), step, progress);
  } else {
    recorder.repeat(step, std::get<Repeat>(*look).captured_at,
                    std::get<Repeat>(*look).resident_bytes);
  }
  has_recorded_last_ = true;
  return {};
}

}  // namespace unpin
