#pragma once

#include <cstdint>
#include <deque>

namespace unpin {

/// Chooses the steps of a long run that get a snapshot, from a cheap measure of the memory in use.
///
/// The first few get one, and then each step whose number has doubled. Between those, a snapshot
/// is due if memory has risen by more than the known growth explains, as after an evaluation, or
/// if the known growth has stopped. While they are cheap, growth gets more, so that the last is
/// near the program's end.
class Pacer {
 public:
  /// `least_rise` is the first rise that is worth a snapshot. Later ones must be larger.
  explicit Pacer(uint64_t least_rise) : least_rise_(least_rise) {}

  bool is_due(uint64_t step, uint64_t bytes_in_use);

  struct Look {
    uint64_t step = 0;
    uint64_t bytes_in_use = 0;
    uint64_t gained = 0;  // by holders, since the snapshot before
    bool needs_next_step = false;
    bool is_cheap = false;  // snapshots have so far cost the program little
  };
  void note_snapshot(const Look& look);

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
  uint64_t last_rate_ = UINT64_MAX;  // between the last two snapshots, however far apart
  std::deque<uint64_t> recent_;
};

}  // namespace unpin
