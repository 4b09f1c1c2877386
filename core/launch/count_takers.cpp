#include "launch/count_takers.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <map>

namespace unpin {
namespace {

using CountSign = StoreLog::Sign;
using CountRecord = StoreLog::CountRecord;

/// How strongly a rise points at its call, from the weakest up.
enum class TakeSuspicion : uint8_t { HasOwner, MayHaveOwner, HasNoOwner };

/// A line, and the native code that it calls.
using CallSite = std::tuple<uint32_t, uint32_t, Address, uint32_t>;

/// Whether `holder` has an edge to the object, itself or through native memory or a part.
bool has_edge_to(const Snapshot& snapshot, NodeId holder, Address object, bool looks_inside) {
  for (const EdgeId edge : snapshot.edges(holder)) {
    const NodeId target = snapshot.target[edge];
    const bool is_part =
        snapshot.shape(target) == Shape::Native || snapshot.has(target, NodeFlag::Folded);
    if (snapshot.holds(edge) &&
        (snapshot.address[target] == object ||
         (looks_inside && is_part && has_edge_to(snapshot, target, object, false))))
      return true;
  }
  return false;
}

/// Replays the log. A call is blamed only if no other explains the leaked count as well.
class TakerFinder {
 public:
  TakerFinder(const StoreLog& log, const Snapshot& snapshot, const RisingCounts& rising)
      : log_(log), snapshot_(snapshot), rising_(rising) {}

  CountTakers run() && {
    for (uint32_t index = 0; index < log_.counts.size(); ++index) replay(index);
    for (const auto& [address, ledger] : ledgers_) {
      for (const Take& take : ledger.takes)
        ++(rise_of(address) == 0 ? innocent_ : guilty_)[role(take)];
      if (rise_of(address) != 0 && ledger.handed_out != kNone)
        open_lines_.insert(line_of(log_.counts[ledger.handed_out]));
    }
    find_owners();
    for (const auto& [address, ledger] : ledgers_) {
      if (rise_of(address) != 0) note_unseen_rivals(address, ledger);
    }
    for (const auto& [address, ledger] : ledgers_) {
      if (rise_of(address) != 0 && !ledger.takes.empty())
        takers_.by_object[address] = taker_of(address, ledger);
    }
    for (const CountTakers::Line& line : open_lines_) takers_.closed_lines.erase(line);
    return std::move(takers_);
  }

 private:
  struct Take {
    uint32_t record;
    uint32_t references;
  };
  struct Ledger {
    std::vector<Take> takes;  // that have not been given back
    uint32_t handed_out = kNone;
    bool is_unclear = false;  // one of the takes was given back, and nothing says which
  };
  struct Suspect {
    TakeSuspicion suspicion = TakeSuspicion::HasOwner;
    uint32_t record = kNone;  // kNone for a call that may have taken a count unseen
    uint64_t references = 0;
  };
  /// What one call does to the objects of one class.
  using Role = std::tuple<CallSite, Address, CountSign>;

  CallSite site_of(const CountRecord& record) const {
    const StoreLog::Frame& frame = log_.frames[record.frame];
    return {frame.file, frame.line, record.code, record.name};
  }
  CountTakers::Line line_of(const CountRecord& record) const {
    const StoreLog::Frame& frame = log_.frames[record.frame];
    return {log_.texts[frame.file], frame.line};
  }
  Role role(const Take& take) const {
    const CountRecord& record = log_.counts[take.record];
    return {site_of(record), record.type, record.sign};
  }
  uint32_t rise_of(Address address) const {
    const RisingCounts::Object* object = rising_.find(address);
    return object == nullptr ? 0 : object->rise;
  }

  void replay(uint32_t index) {
    const CountRecord& record = log_.counts[index];
    switch (record.sign) {
      case CountSign::Ran: takers_.closed_lines.insert(line_of(record)); return;
      case CountSign::Dropped: dropped_.insert(site_of(record)); return;
      case CountSign::GaveUp: has_given_up_ = true; return;
      case CountSign::Released:
      case CountSign::Outlived: return release(record);
      case CountSign::Died:
        for (const Take& take : ledgers_[record.object].takes) ++innocent_[role(take)];
        ledgers_.erase(record.object);
        return;
      case CountSign::HandedOut:
        if (record.object == Address::Null) open_lines_.insert(line_of(record));
        ledgers_[record.object].handed_out = index;
        return;
      case CountSign::Returned: ledgers_[record.object].handed_out = index; [[fallthrough]];
      case CountSign::Kept:
      case CountSign::Hidden:
      case CountSign::Stored: ledgers_[record.object].takes.push_back({index, record.references});
    }
  }

  /// A release undoes a take with the same owner, or else by the same code or library.
  void release(const CountRecord& release) {
    Ledger& ledger = ledgers_[release.object];
    const auto undo = [&](auto field) {
      const auto fits = [&](const Take& take) {
        return log_.counts[take.record].*field == release.*field;
      };
      const auto first = std::ranges::find_if(ledger.takes, fits);
      if (first == ledger.takes.end()) return false;
      if (std::any_of(first, ledger.takes.end(),
                      [&](const Take& take) { return fits(take) && role(take) != role(*first); })) {
        ledger.is_unclear = true;
      } else if (first->references > release.references) {
        first->references -= release.references;
      } else {
        ledger.takes.erase(first);
      }
      return true;
    };
    const bool is_by_call = release.sign == CountSign::Released;
    if (is_by_call) releasing_.emplace(site_of(release), release.type);
    if ((release.owner != Address::Null && undo(&CountRecord::owner)) || !is_by_call) return;
    if (!undo(&CountRecord::code) && !undo(&CountRecord::library)) ledger.is_unclear = true;
  }

  void find_owners() {
    for (const auto& [address, ledger] : ledgers_) {
      for (const Take& take : ledger.takes) owners_[log_.counts[take.record].owner] = NodeId::None;
    }
    if (owners_.empty()) return;
    for (const NodeId node : snapshot_.nodes()) {
      const auto found = owners_.find(snapshot_.address[node]);
      if (found != owners_.end() && found->first != Address::Null) found->second = node;
    }
  }

  bool is_mostly_innocent(const Take& take) const {
    const auto innocent = innocent_.find(role(take));
    return innocent != innocent_.end() && innocent->second > guilty_.at(role(take));
  }

  bool is_still_owned(const Take& take, Address address) const {
    const NodeId owner = owners_.at(log_.counts[take.record].owner);
    return owner != NodeId::None && has_edge_to(snapshot_, owner, address, true);
  }

  TakeSuspicion suspicion_of(const Take& take, Address address, const Ledger& ledger) const {
    const CountRecord& record = log_.counts[take.record];
    // A call that also releases such objects replaces what it keeps.
    if (record.sign == CountSign::Stored || releasing_.contains({site_of(record), record.type}) ||
        is_still_owned(take, address))
      return TakeSuspicion::HasOwner;
    return record.sign == CountSign::Kept && !ledger.is_unclear &&
                   !rising_.find(address)->has_native_holder
               ? TakeSuspicion::HasNoOwner
               : TakeSuspicion::MayHaveOwner;
  }

  /// A suspect that was dropped may have gone on to take counts on any object of the class.
  void note_unseen_rivals(Address address, const Ledger& ledger) {
    for (const Take& take : ledger.takes) {
      const CountRecord& record = log_.counts[take.record];
      if (!dropped_.contains(site_of(record)) || is_mostly_innocent(take)) continue;
      Suspect& rival = unseen_rivals_[record.type][site_of(record)];
      rival.suspicion = std::max(rival.suspicion, suspicion_of(take, address, ledger));
    }
  }

  uint32_t taker_of(Address address, const Ledger& ledger) {
    std::map<CallSite, Suspect> suspects = unseen_rivals_[log_.counts[ledger.takes[0].record].type];
    for (const Take& take : ledger.takes) {
      // A stored reference leaks only when its owner dies without releasing it.
      const bool is_stored = log_.counts[take.record].sign == CountSign::Stored;
      if (is_mostly_innocent(take) || (is_stored && is_still_owned(take, address))) continue;
      Suspect& suspect = suspects[site_of(log_.counts[take.record])];
      suspect.suspicion = std::max(suspect.suspicion, suspicion_of(take, address, ledger));
      suspect.record = std::min(suspect.record, take.record);
      suspect.references += take.references;
    }
    Suspect best;
    uint64_t equals = 0, references = 0;
    for (const auto& [site, suspect] : suspects) {
      if (std::pair(suspect.suspicion, suspect.references) >
          std::pair(best.suspicion, best.references))
        best = suspect;
    }
    for (const auto& [site, suspect] : suspects) {
      if (suspect.suspicion != best.suspicion) continue;
      ++equals;
      references += std::max<uint64_t>(suspect.references, 1);
    }
    if (has_given_up_ && best.suspicion != TakeSuspicion::HasNoOwner) return kNone;
    // Of several, the one that took most is guilty if the others cannot have taken all that leaked.
    return equals == 1 || references - best.references < rise_of(address) ? best.record : kNone;
  }

  const StoreLog& log_;
  const Snapshot& snapshot_;
  const RisingCounts& rising_;
  CountTakers takers_;
  bool has_given_up_ = false;
  absl::flat_hash_map<Address, Ledger> ledgers_;
  absl::flat_hash_map<Address, NodeId> owners_;
  absl::flat_hash_map<Role, uint64_t> guilty_, innocent_;  // takes, by whether their object leaked
  absl::flat_hash_set<CallSite> dropped_;
  absl::flat_hash_set<std::pair<CallSite, Address>> releasing_;              // with the type
  absl::flat_hash_map<Address, std::map<CallSite, Suspect>> unseen_rivals_;  // by type
  std::set<CountTakers::Line> open_lines_;
};

}  // namespace

CountTakers find_count_takers(const StoreLog& log, const Snapshot& snapshot,
                              const RisingCounts& rising) {
  return TakerFinder(log, snapshot, rising).run();
}

}  // namespace unpin
