#pragma once

#include <map>

#include "analysis/peak/levels.h"
#include "analysis/retention/digraph.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// What repeats in a timeline. A snapshot shows one round of a loop, and this carries what is known
/// of its blocks over to their like in the others.
///
/// Blocks are of one *kind* if they are allocated on the same stack and freed on the same stack.
/// That holds when shapes vary, and it tells a gradient from the temporaries of the same call.
class Rounds {
 public:
  explicit Rounds(const Snapshot& snapshot);

  const Timeline& timeline() const { return timeline_; }
  uint32_t kind_of(uint32_t block) const { return kinds_[block]; }
  /// In the order of time.
  std::span<const uint32_t> like(uint32_t block) const { return by_kind_[kinds_[block]]; }

  /// `frees`, which are of blocks in the snapshot, and the same for their like in other rounds.
  std::vector<EarlyFree> in_every_round(std::span<const EarlyFree> frees) const;

  /// The line that `scope` is at on a stack; 0 if it is not on it.
  uint32_t line_in(StackId stack, ScopeId scope) const;
  /// Innermost last.
  std::vector<StackId> frames_of(StackId stack) const;

  /// The time since which `scope` has been past `last_use`, on its way to `line`.
  uint32_t idle_since(ScopeId scope, uint32_t last_use, uint32_t line) const;
  /// The first time after the statement of `scope` that allocated `block` had ended, or the
  /// snapshot's if that is sooner.
  uint32_t end_of_statement(uint32_t block, ScopeId scope) const;
  /// The same for the call of `scope`.
  uint32_t end_of_call(uint32_t block, ScopeId scope) const;
  /// The first time at which one more call of `scope` is at `line` than when `block` was allocated.
  uint32_t arrival_at(uint32_t block, ScopeId scope, uint32_t line) const;
  /// When the outermost loop that has gone round since `block` first did so.
  uint32_t end_of_round(uint32_t block) const { return ends_of_rounds_[block]; }

 private:
  StackId stack_at(uint32_t time) const { return timeline_.blocks[time].allocated_on; }
  std::span<const uint32_t> times_on(StackId stack) const;
  bool are_of_one_thread(StackId one, StackId other) const;
  uint32_t depth_of_jump(StackId from, StackId to) const;
  void find_ends_of_rounds();
  void sort_into_kinds();
  uint32_t carry(const EarlyFree& known, uint32_t block) const;
  uint32_t outline_of(StackId stack) const { return stack == StackId::None ? 0 : outlines_[stack]; }
  void carry_by_outline(std::span<const EarlyFree> frees, std::vector<EarlyFree>& all) const;

  const Snapshot& snapshot_;
  const Timeline& timeline_;
  Column<StackId, ScopeId> outermost_;
  Column<StackId, uint32_t> outlines_;  // equal for stacks that have the same lines of the user's
  Buckets by_stack_;
  Buckets by_outline_;
  std::vector<uint32_t> kinds_;
  Buckets by_kind_;
  std::vector<uint32_t> ends_of_rounds_;  // for each block up to the snapshot's
  /// The times at which a thread, known by its outermost code, was not in a function.
  mutable std::map<std::pair<ScopeId, ScopeId>, std::vector<uint32_t>> times_outside_;
};

}  // namespace unpin
