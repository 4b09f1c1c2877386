#pragma once

#include <cstdint>
#include <deque>

namespace unpin {

/// Chooses the steps of a long run that get a snapshot, from a cheap measure of the memory in use.
///
/// The first few get one, and then each step whose number has doubled. Between those, a snapshot
/// is due if memory has risen by more than the known growth explains, as after an evaluation, or
/// if the known growth has stopped.
class Pacer {
 public:
  /// `least_rise` is the first rise that is worth a snapshot. Later ones must be larger.
  explicit Pacer(uint64_t least_rise) : least_rise_(least_rise) {}

  bool is_due(uint64_t step, uint64_t bytes_in_use);
  /// `gained` is what holders have gained since the snapshot before.
  void note_snapshot(uint64_t step, uint64_t bytes_in_use, uint64_t gained, bool needs_next_step);

  /// How many steps after this one need not even be measured.
  uint64_t steps_to_skip(uint64_t step) const;

 private:
  bool has_risen(uint64_t step);
  bool has_stopped(uint64_t step, uint64_t bytes_in_use);

  uint64_t least_rise_;
  uint64_t snapshots_ = 0, rises_ = 0, stops_ = 0;
  uint64_t scheduled_ = 0, doubled_ = 0;
  uint64_t last_step_ = 0, level_ = 0;             // at the last snapshot
  uint64_t rate_ = 0;                              // the bytes that each step is known to add
  uint64_t growing_step_ = 0, growing_level_ = 0;  // where it was last seen to go on
  std::deque<uint64_t> recent_;
};

}  // namespace unpin
