#include "launch/observed_counts.h"

#include <algorithm>

#include "launch/log_stacks.h"

namespace unpin {
namespace {

/// The innermost Python line of a stack.
CountTakers::Line python_line_of(const Snapshot& snapshot, StackId stack) {
  while (stack != StackId::None && snapshot.stacks[stack].instruction != Address::Null)
    stack = snapshot.stacks[stack].caller;
  if (stack == StackId::None || snapshot.stacks[stack].scope == ScopeId::None) return {};
  const StackFrame& frame = snapshot.stacks[stack];
  return {std::string(snapshot.strings[snapshot.scopes[frame.scope].file]), frame.line};
}

StringId append_string(std::string_view text, StringTable& strings) {
  if (text.empty()) return StringId::Empty;
  strings.bytes.insert(strings.bytes.end(), text.begin(), text.end());
  return strings.ends.add(strings.bytes.size());
}

StackId add_callee(const StoreLog& log, const StoreLog::CountRecord& record, StackId caller,
                   Snapshot& snapshot) {
  if (log.texts[record.library].empty()) return caller;
  const ScopeId scope =
      snapshot.scopes.add({.name = append_string(log.texts[record.name], snapshot.strings),
                           .file = append_string(log.texts[record.library], snapshot.strings),
                           .origin = record.is_standard ? Origin::Standard : Origin::Library});
  return snapshot.stacks.add({.caller = caller, .scope = scope, .instruction = record.code});
}

}  // namespace

ObservedCounts::ObservedCounts(const StoreLog& log, const Snapshot& snapshot,
                               const RisingCounts& rising, std::vector<std::string> classes,
                               const FunctionNames& names)
    : log_{.texts = log.texts, .frames = log.frames},
      takers_(find_count_takers(log, snapshot, rising)),
      classes_(std::move(classes)) {
  std::map<std::tuple<uint32_t, Address, uint32_t>, uint32_t> kept;
  std::map<Address, uint32_t> symbols;  // each is the number of a text
  for (auto& [object, index] : takers_.by_object) {
    if (index == kNone) continue;
    if (!rising.find(object)->has_native_holder) unheld_.insert(object);
    StoreLog::CountRecord record = log.counts[index];
    const auto [known, is_new] =
        kept.try_emplace({record.frame, record.code, record.name}, log_.counts.size());
    index = known->second;
    if (!is_new) continue;
    const auto [symbol, is_unknown] = symbols.try_emplace(record.code, log_.texts.size());
    if (is_unknown) log_.texts.push_back(record.is_dispatcher ? "" : names(record.code));
    if (!log_.texts[symbol->second].empty()) record.name = symbol->second;
    log_.counts.push_back(record);
  }
  for (const LostCount& birth : snapshot.lost_counts) {
    if (takers_.by_object.contains(snapshot.address[birth.node]))
      takers_.closed_lines.erase(python_line_of(snapshot, birth.stack));
  }
}

std::vector<LostCount> ObservedCounts::births_in(const Snapshot& snapshot) const {
  std::map<std::pair<StackId, ClassId>, bool> verdicts;
  std::vector<LostCount> births = snapshot.lost_counts;
  std::erase_if(births, [&](const LostCount& birth) {
    const ClassId type = snapshot.class_of[birth.node];
    const auto [is_taker, is_new] = verdicts.try_emplace({birth.stack, type});
    if (is_new) {
      is_taker->second = std::ranges::count(classes_, class_key(snapshot, type)) != 0 &&
                         takers_.closed_lines.contains(python_line_of(snapshot, birth.stack));
    }
    return !is_taker->second || takers_.by_object.contains(snapshot.address[birth.node]);
  });
  return births;
}

void ObservedCounts::add_to(Snapshot& snapshot) const {
  snapshot.lost_counts = births_in(snapshot);
  if (log_.counts.empty()) return;
  std::vector<StackId> stacks;
  stacks.reserve(log_.counts.size());
  LogStacks stack_of(log_, snapshot);
  for (const StoreLog::CountRecord& record : log_.counts) stacks.push_back(stack_of(record.frame));
  for (size_t index = 0; index < stacks.size(); ++index)
    stacks[index] = add_callee(log_, log_.counts[index], stacks[index], snapshot);
  for (const NodeId node : snapshot.nodes()) {
    const auto found = takers_.by_object.find(snapshot.address[node]);
    if (found == takers_.by_object.end() || found->second == kNone) continue;
    const bool is_leaked = snapshot.has(node, NodeFlag::Lost) || unheld_.contains(found->first);
    if (is_leaked && stacks[found->second] != StackId::None)
      snapshot.lost_counts.push_back({node, stacks[found->second]});
  }
  std::ranges::sort(snapshot.lost_counts, {}, &LostCount::node);
}

std::optional<StoreLog::CountRecord> ObservedCounts::taker_at(const CountTakers::Line& line,
                                                              Address code) const {
  const auto found = std::ranges::find_if(log_.counts, [&](const StoreLog::CountRecord& record) {
    const StoreLog::Frame& frame = log_.frames[record.frame];
    return record.code == code && line == CountTakers::Line(log_.texts[frame.file], frame.line);
  });
  return found == log_.counts.end() ? std::nullopt : std::optional(*found);
}

}  // namespace unpin
