#include "analysis/peak/rounds.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>

#include "snapshot/queries.h"

namespace unpin {
namespace {

/// None comes first.
uint32_t number_of(StackId stack) { return raw(stack) + 1; }

}  // namespace

Rounds::Rounds(const Snapshot& snapshot)
    : snapshot_(snapshot),
      timeline_(*snapshot.timeline),
      by_stack_(snapshot.stacks.size() + 1, timeline_.size(),
                [&](uint32_t time) { return number_of(stack_at(time)); }) {
  absl::flat_hash_map<std::tuple<uint32_t, ScopeId, uint32_t>, uint32_t> outlines;
  for (const StackFrame& frame : snapshot.stacks.values()) {
    outermost_.add(frame.caller == StackId::None ? frame.scope : outermost_[frame.caller]);
    uint32_t outline = outline_of(frame.caller);
    if (frame.scope != ScopeId::None && snapshot.scopes[frame.scope].origin == Origin::User) {
      outline = outlines.try_emplace({outline, frame.scope, frame.line}, outlines.size() + 1)
                    .first->second;
    }
    outlines_.add(outline);
  }
  by_outline_ = Buckets(outlines.size() + 1, timeline_.size(),
                        [&](uint32_t time) { return outline_of(stack_at(time)); });
  sort_into_kinds();
  find_ends_of_rounds();
}

std::span<const uint32_t> Rounds::times_on(StackId stack) const {
  return by_stack_[number_of(stack)];
}

// The last round's blocks are freed elsewhere than the others, or never. Each takes the kind of the
// latest block before it from the same stack, of its own size if there is one.
void Rounds::sort_into_kinds() {
  absl::flat_hash_map<std::pair<StackId, StackId>, uint32_t> by_stacks;
  absl::flat_hash_map<std::pair<StackId, uint64_t>, uint32_t> latest;
  constexpr uint64_t kAnySize = UINT64_MAX;
  uint32_t count = 0;
  for (const TimedBlock& block : timeline_.blocks) {
    const StackId stack = block.allocated_on;
    const bool is_passing = block.is_freed() && block.freed_on == stack;
    const bool is_last = !is_passing && block.freed_before > times_on(stack).back();
    const auto own = block.is_freed() ? by_stacks.find({stack, block.freed_on}) : by_stacks.end();
    auto earlier = latest.find({stack, block.bytes});
    if (earlier == latest.end()) earlier = latest.find({stack, kAnySize});
    const uint32_t kind = own != by_stacks.end()               ? own->second
                          : is_last && earlier != latest.end() ? earlier->second
                                                               : count++;
    kinds_.push_back(kind);
    if (block.is_freed() && !is_last) by_stacks.try_emplace({stack, block.freed_on}, kind);
    if (is_passing) continue;
    latest[{stack, block.bytes}] = kind;
    latest[{stack, kAnySize}] = kind;
  }
  by_kind_ = Buckets(count, timeline_.size(), [&](uint32_t block) { return kinds_[block]; });
}

/// A block goes as its like does: at the same visit, after its allocation, to the same stack.
uint32_t Rounds::carry(const EarlyFree& known, uint32_t block) const {
  const std::span<const uint32_t> times = times_on(stack_at(known.time));
  const auto visits =
      std::ranges::lower_bound(times, known.time) - std::ranges::upper_bound(times, known.block);
  const auto next = std::ranges::upper_bound(times, block);
  return visits < times.end() - next ? next[visits] : kNone;
}

/// A first round often takes other ways through a library, as when that compiles. Its blocks go by
/// their size and the user's lines, if they are freed as one of those begins.
void Rounds::carry_by_outline(std::span<const EarlyFree> frees, std::vector<EarlyFree>& all) const {
  const auto key_of = [&](uint32_t index) {
    const TimedBlock& block = timeline_.blocks[index];
    return std::pair(outline_of(block.allocated_on), block.bytes);
  };
  const auto next_visit = [&](const EarlyFree& known, uint32_t block) {
    const std::span<const uint32_t> times = by_outline_[outline_of(stack_at(known.time))];
    const auto next = std::ranges::upper_bound(times, block);
    return next == times.end() ? kNone : *next;
  };
  absl::flat_hash_map<std::pair<uint32_t, uint64_t>, const EarlyFree*> known;
  for (const EarlyFree& each : frees) {
    const uint32_t own = key_of(each.block).first;
    if (own != 0 && own != outline_of(stack_at(each.time)) &&
        next_visit(each, each.block) == each.time)
      known[key_of(each.block)] = &each;
  }
  absl::flat_hash_set<uint32_t> seen_kinds;
  for (uint32_t block = 0; block <= timeline_.now(); ++block) {
    if (timeline_.is_live_now(block)) seen_kinds.insert(kind_of(block));
  }
  for (uint32_t block = 0; block < timeline_.size(); ++block) {
    const auto like = known.find(key_of(block));
    if (like != known.end() && !seen_kinds.contains(kind_of(block)) &&
        outline_of(timeline_.blocks[block].freed_on) ==
            outline_of(timeline_.blocks[like->second->block].freed_on))
      all.push_back({block, next_visit(*like->second, block), like->second->kept_bytes});
  }
}

std::vector<EarlyFree> Rounds::in_every_round(std::span<const EarlyFree> frees) const {
  std::map<uint32_t, std::map<uint32_t, const EarlyFree*>> kinds;
  for (const EarlyFree& each : frees) kinds[kind_of(each.block)][each.block] = &each;
  std::vector<EarlyFree> all(frees.begin(), frees.end());
  for (auto& [kind, pattern] : kinds) {
    // Those that are as old, and stay all the same, take their turns in the other rounds too.
    const std::span<const uint32_t> blocks = by_kind_[kind];
    const uint32_t first_free = pattern.begin()->second->time;
    for (const uint32_t block : blocks) {
      if (block < first_free && timeline_.is_live_now(block)) pattern.try_emplace(block);
    }
    std::vector<const EarlyFree*> turns;
    for (const auto& [block, known] : pattern) turns.push_back(known);
    const size_t first = std::ranges::lower_bound(blocks, pattern.begin()->first) - blocks.begin();
    for (size_t index = 0; index < blocks.size(); ++index) {
      const EarlyFree* known = turns[(index + (turns.size() - 1) * first) % turns.size()];
      const uint32_t block = blocks[index];
      if (known == nullptr || pattern.contains(block)) continue;
      // The snapshot shows that a younger one is still needed.
      const uint32_t earliest = timeline_.is_live_now(block) ? timeline_.now() + 1 : 0;
      all.push_back({block, std::max(earliest, carry(*known, block)), known->kept_bytes});
    }
  }
  carry_by_outline(frees, all);
  return all;
}

uint32_t Rounds::line_in(StackId stack, ScopeId scope) const {
  for (; stack != StackId::None; stack = snapshot_.stacks[stack].caller) {
    if (snapshot_.stacks[stack].scope == scope) return snapshot_.stacks[stack].line;
  }
  return 0;
}

std::vector<StackId> Rounds::frames_of(StackId stack) const {
  std::vector<StackId> frames;
  for (; stack != StackId::None; stack = snapshot_.stacks[stack].caller) frames.push_back(stack);
  std::ranges::reverse(frames);
  return frames;
}

bool Rounds::are_of_one_thread(StackId one, StackId other) const {
  return one != StackId::None && other != StackId::None && outermost_[one] == outermost_[other];
}

uint32_t Rounds::idle_since(ScopeId scope, uint32_t last_use, uint32_t line) const {
  const auto is_idle = [&](uint32_t at) {
    return last_use < line ? last_use < at && at <= line : at != 0 && (last_use < at || at <= line);
  };
  const auto running = std::ranges::find(snapshot_.running_frames, scope, [&](const auto& frame) {
    return snapshot_.stacks[frame.stack].scope;
  });
  const StackId own =
      running == snapshot_.running_frames.end() ? stack_at(timeline_.now()) : running->stack;
  // On CUDA, the backward pass allocates on threads that have no Python frame.
  const bool waits_for_workers =
      !is_host(snapshot_, timeline_.moment().device) || stack_at(timeline_.now()) == StackId::None;
  absl::flat_hash_map<StackId, bool> known;
  uint32_t since = timeline_.now();
  for (uint32_t time = since; time-- > 0;) {
    const StackId stack = stack_at(time);
    if (stack == StackId::None ? waits_for_workers : are_of_one_thread(stack, own)) {
      const auto [entry, is_new] = known.try_emplace(stack, true);
      if (is_new && stack != StackId::None) entry->second = is_idle(line_in(stack, scope));
      if (!entry->second) break;
      since = time;
    }
  }
  return since;
}

uint32_t Rounds::end_of_statement(uint32_t block, ScopeId scope) const {
  const uint32_t line = line_in(stack_at(block), scope);
  for (uint32_t time = block + 1; time < timeline_.now(); ++time) {
    if (are_of_one_thread(stack_at(time), stack_at(block)) &&
        line_in(stack_at(time), scope) != line)
      return time;
  }
  return line_in(stack_at(timeline_.now()), scope) == line ? end_of_round(block) : timeline_.now();
}

uint32_t Rounds::end_of_call(uint32_t block, ScopeId scope) const {
  const StackId own = stack_at(block);
  if (own == StackId::None) return end_of_round(block);
  const auto [entry, is_new] = times_outside_.try_emplace({outermost_[own], scope});
  for (uint32_t time = 0; is_new && time <= timeline_.now(); ++time) {
    if (are_of_one_thread(stack_at(time), own) && line_in(stack_at(time), scope) == 0)
      entry->second.push_back(time);
  }
  const auto next = std::ranges::upper_bound(entry->second, block);
  return next == entry->second.end() ? end_of_round(block) : *next;
}

uint32_t Rounds::arrival_at(uint32_t block, ScopeId scope, uint32_t line) const {
  const auto calls_at = [&](uint32_t time) {
    return std::ranges::count_if(frames_of(stack_at(time)), [&](StackId id) {
      return snapshot_.stacks[id].scope == scope && snapshot_.stacks[id].line == line;
    });
  };
  constexpr uint32_t kFurthest = 4096;
  const auto before = calls_at(block);
  for (uint32_t time = block + 1; time < timeline_.now() && time - block < kFurthest; ++time) {
    if (calls_at(time) > before) return time;
  }
  return timeline_.now();
}

/// Of the frame that went back to an earlier line; kNone if none did.
uint32_t Rounds::depth_of_jump(StackId from, StackId to) const {
  if (from == to) return kNone - 1;
  const std::vector<StackId> before = frames_of(from), after = frames_of(to);
  const auto [one, other] = std::ranges::mismatch(before, after);
  if (one == before.end() || other == after.end()) return kNone;
  const StackFrame &left = snapshot_.stacks[*one], &entered = snapshot_.stacks[*other];
  return left.scope == entered.scope && entered.line < left.line ? one - before.begin() : kNone;
}

/// A round ends at the first of the outermost jumps back that follow a block, on its own thread.
void Rounds::find_ends_of_rounds() {
  struct Later {
    uint32_t time = kNone;
    uint32_t least_depth = kNone;
    uint32_t end = kNone;
  };
  absl::flat_hash_map<std::pair<StackId, StackId>, uint32_t> depths;
  absl::flat_hash_map<ScopeId, Later> threads;
  ends_of_rounds_.assign(timeline_.now() + 1, timeline_.now());
  for (uint32_t time = timeline_.now() + 1; time-- > 0;) {
    const StackId stack = stack_at(time);
    if (stack == StackId::None) continue;
    Later& later = threads[outermost_[stack]];
    if (later.time != kNone) {
      const auto [entry, is_new] = depths.try_emplace({stack, stack_at(later.time)});
      if (is_new) entry->second = depth_of_jump(stack, stack_at(later.time));
      if (entry->second != kNone && entry->second <= later.least_depth)
        later = {later.time, entry->second, later.time};
    }
    later.time = time;
    ends_of_rounds_[time] = std::min(later.end, timeline_.now());
  }
}

}  // namespace unpin
