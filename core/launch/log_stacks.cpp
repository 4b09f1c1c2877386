#include "launch/log_stacks.h"

#include <algorithm>

namespace unpin {

LogStacks::LogStacks(const StoreLog& log, Snapshot& snapshot) : log_(log), snapshot_(snapshot) {
  for (const ScopeId id : snapshot.scopes.ids()) {
    const Scope& scope = snapshot.scopes[id];
    if (scope.is_module == 0)
      by_place_.emplace(std::pair(snapshot.strings[scope.file], scope.line), id);
  }
}

StackId LogStacks::operator()(uint32_t innermost) {
  std::vector<uint32_t> frames;
  for (uint32_t frame = innermost; frame != 0; frame = log_.frames[frame].caller)
    frames.push_back(frame);
  StackId stack = StackId::None;
  for (; !frames.empty(); frames.pop_back()) {
    const auto [known, is_new] = stacks_.try_emplace(frames.back());
    const StoreLog::Frame& frame = log_.frames[frames.back()];
    if (is_new)
      known->second = interner_.intern({stack, scope_of(frame), frame.line}, snapshot_.stacks);
    stack = known->second;
  }
  return stack;
}

ScopeId LogStacks::scope_of(const StoreLog::Frame& frame) const {
  const auto [first, last] = by_place_.equal_range({log_.texts[frame.file], frame.first_line});
  const auto same = std::find_if(first, last, [&](const auto& entry) {
    return snapshot_.strings[snapshot_.scopes[entry.second].name].ends_with(
        log_.texts[frame.function]);
  });
  return same == last ? ScopeId::None : same->second;
}

}  // namespace unpin
