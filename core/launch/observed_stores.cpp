#include "launch/observed_stores.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "launch/log_stacks.h"

namespace unpin {
namespace {

using LogAction = StoreLog::Action;

bool is_named_slot(LabelKind kind) {
  return kind == LabelKind::Attribute || kind == LabelKind::Global;
}

size_t hash_kind_of_edge(const Snapshot& snapshot, NodeId holder, EdgeId edge) {
  const Label& label = snapshot.label(edge);
  const std::hash<std::string_view> hash;
  return absl::Hash<std::tuple<size_t, size_t, LabelKind>>()(
      {hash(snapshot.strings[snapshot.type(holder).name]), hash(snapshot.strings[label.name]),
       label.kind});
}

/// Finds the entry of a log that made an edge. Addresses are reused, so the last that fits is it.
class StoreMatcher {
 public:
  struct Match {
    uint32_t entry = kNone;
    StoreKind kind = StoreKind::Stored;
  };

  StoreMatcher(const StoreLog& log, const Snapshot& snapshot) : log_(log), snapshot_(snapshot) {
    for (uint32_t index = 0; index < log.entries.size(); ++index) note(index);
  }

  Match made_by(NodeId holder, EdgeId edge) const {
    const Label& label = snapshot_.label(edge);
    const Address target = snapshot_.address[snapshot_.target[edge]];
    const Address own = snapshot_.address[holder];
    const Address owner = snapshot_.address[snapshot_.unfolded(holder)];
    const std::string_view name = snapshot_.strings[label.name];
    if (label.kind == LabelKind::Fixed && name == "grad_fn")
      return {last(changed_, own), StoreKind::Filled};
    if (label.kind == LabelKind::Through || !operands_.contains(target)) return {};
    if (!is_entry(label.kind)) {
      for (const Address object : {owner, Address::Null}) {
        const bool fits = object != Address::Null || label.kind == LabelKind::Global;
        const uint32_t entry = last(named_, std::tuple(object, target, std::string(name)));
        if (fits && entry != kNone) return {entry};
      }
    }
    if (const NodeId key = snapshot_.key_of(edge);
        label.kind == LabelKind::Value && key != NodeId::None) {
      const uint32_t entry = last(keyed_, std::tuple(own, target, snapshot_.address[key]));
      if (entry != kNone) return {entry};
    }
    for (const auto* pairs : {&put_in_, &passed_with_}) {
      for (const Address object : {own, owner}) {
        if (const uint32_t entry = last(*pairs, std::pair(object, target)); entry != kNone)
          return {entry};
      }
    }
    if (!is_entry(label.kind) && label.kind != LabelKind::ContextValue)
      return {last(made_from_, std::pair(owner, target))};
    return {last(handed_, target), StoreKind::Handed};
  }

  /// For a container whose entries were no operands, as with `extend`.
  Match filled_by(NodeId holder) const {
    return {last(changed_, snapshot_.address[holder]), StoreKind::Filled};
  }

 private:
  template <typename Key>
  static uint32_t last(const absl::flat_hash_map<Key, uint32_t>& entries, const Key& key) {
    const auto found = entries.find(key);
    return found == entries.end() ? kNone : found->second;
  }

  void note(uint32_t index) {
    const StoreLog::Entry& entry = log_.entries[index];
    const auto operand = [&](size_t at) {
      return at < entry.operands.size() ? entry.operands[at] : Address::Null;
    };
    operands_.insert(entry.operands.begin(), entry.operands.end());
    switch (entry.action) {
      case LogAction::Attribute:
      case LogAction::Variable:
        named_[{operand(1), operand(0), log_.texts[entry.name]}] = index;
        break;
      case LogAction::Item:
        put_in_[{operand(1), operand(0)}] = put_in_[{operand(1), operand(2)}] = index;
        keyed_[{operand(1), operand(0), operand(2)}] = changed_[operand(1)] = index;
        break;
      case LogAction::InPlace: changed_[operand(0)] = index; break;
      case LogAction::Call: note_call(entry, index); break;
      case LogAction::Result: note_result(operand(0), last(calls_, entry.frame)); break;
    }
  }

  /// The first call that returns an object made it, and later ones only look it up.
  void note_result(Address result, uint32_t call) {
    if (call == kNone) return;
    for (const Address argument : log_.entries[call].operands)
      made_from_.try_emplace({result, argument}, call);
  }

  void note_call(const StoreLog::Entry& entry, uint32_t index) {
    calls_[entry.frame] = index;
    const std::string& method = log_.texts[entry.name];
    // PyTorch's in-place methods end in one underscore.
    const bool changes = method == "extend" || method == "extendleft" || method == "update" ||
                         (method.ends_with('_') && !method.ends_with("__"));
    // The object of a method is the first operand if the method is bound, and else the second.
    for (size_t at = 0; at < entry.operands.size(); ++at) {
      if (at < 2 && changes) changed_[entry.operands[at]] = index;
      if (at != 0) handed_[entry.operands[at]] = index;
      for (size_t holder = 0; holder < std::min<size_t>(at, 2); ++holder)
        passed_with_[{entry.operands[holder], entry.operands[at]}] = index;
    }
  }

  const StoreLog& log_;
  const Snapshot& snapshot_;
  absl::flat_hash_set<Address> operands_;
  absl::flat_hash_map<std::tuple<Address, Address, std::string>, uint32_t> named_;
  absl::flat_hash_map<std::pair<Address, Address>, uint32_t> put_in_, passed_with_, made_from_;
  absl::flat_hash_map<uint32_t, uint32_t> calls_;  // by frame
  absl::flat_hash_map<std::tuple<Address, Address, Address>, uint32_t> keyed_;
  absl::flat_hash_map<Address, uint32_t> changed_, handed_;
};

}  // namespace

ObservedStores::ObservedStores(StoreLog log, const Snapshot& snapshot) {
  const StoreMatcher matcher(log, snapshot);
  for (const NodeId node : snapshot.nodes()) {
    const auto add = [&](EdgeId edge, StoreMatcher::Match match) {
      if (match.entry == kNone || log.entries[match.entry].frame == 0) return;
      const NodeId owner = snapshot.unfolded(node);
      sightings_.push_back({snapshot.address[owner], snapshot.address[snapshot.target[edge]],
                            hash_kind_of_edge(snapshot, owner, edge), match.entry, match.kind});
    };
    EdgeId newest = EdgeId::None;
    bool has_stored_entry = false;
    for (const EdgeId edge : snapshot.edges(node)) {
      if (!snapshot.holds(edge)) continue;
      const StoreMatcher::Match match = matcher.made_by(node, edge);
      add(edge, match);
      if (!is_entry(snapshot.label(edge).kind)) continue;
      newest = edge;
      has_stored_entry |= match.entry != kNone && match.kind == StoreKind::Stored;
    }
    if (newest != EdgeId::None && !has_stored_entry) add(newest, matcher.filled_by(node));
  }
  for (StoreLog::Entry& entry : log.entries) entry.operands = {};
  log.counts = {};
  log_ = std::move(log);
}

void ObservedStores::add_to(Snapshot& snapshot) const {
  if (sightings_.empty()) return;
  absl::flat_hash_set<Address> holders;
  absl::flat_hash_map<std::tuple<Address, size_t, Address>, const Sighting*> by_ends;
  for (const Sighting& seen : sightings_) {
    holders.insert(seen.holder);
    for (const Address target : {seen.target, Address::Null})
      by_ends[{seen.holder, seen.kind_of_edge, target}] = &seen;
  }
  LogStacks stack_of(log_, snapshot);
  for (const NodeId node : snapshot.nodes()) {
    const NodeId owner = snapshot.unfolded(node);
    if (!holders.contains(snapshot.address[owner])) continue;
    for (const EdgeId edge : snapshot.edges(node)) {
      // An attribute may have been given another value since, by the same statement.
      const Address target = is_named_slot(snapshot.label(edge).kind)
                                 ? Address::Null
                                 : snapshot.address[snapshot.target[edge]];
      const auto found =
          by_ends.find({snapshot.address[owner], hash_kind_of_edge(snapshot, owner, edge), target});
      if (found == by_ends.end()) continue;
      const Sighting& seen = *found->second;
      snapshot.stores.push_back(
          {edge, stack_of(log_.entries[seen.entry].frame), seen.entry, seen.kind});
    }
  }
}

}  // namespace unpin
