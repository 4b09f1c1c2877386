#pragma once

#include <absl/container/flat_hash_set.h>

#include <functional>
#include <optional>

#include "launch/count_takers.h"

namespace unpin {

/// The calls that took leaked counts in a watched step, known by the objects' addresses, so that
/// the later snapshots of the same process can have them too.
class ObservedCounts {
 public:
  /// The name of the function at an address of the process; empty if it has none.
  using FunctionNames = std::function<std::string(Address)>;

  ObservedCounts() = default;
  /// `snapshot` follows the log's step, in which the objects of `classes` were measured.
  ObservedCounts(const StoreLog& log, const Snapshot& snapshot, const RisingCounts& rising,
                 std::vector<std::string> classes, const FunctionNames& names);

  /// Fills the snapshot's `lost_counts`. Capture has put the stacks there on which sampled objects
  /// were made. Of those, only the ones stay whose objects never reached Python.
  void add_to(Snapshot& snapshot) const;

  /// A record of the call of `code` on this line, if that was seen to take a count.
  std::optional<StoreLog::CountRecord> taker_at(const CountTakers::Line& line, Address code) const;

 private:
  std::vector<LostCount> births_in(const Snapshot& snapshot) const;

  StoreLog log_;  // without its stores
  CountTakers takers_;
  /// Those that have leaked even if a snapshot finds a stale pointer to them on a stack.
  absl::flat_hash_set<Address> unheld_;
  std::vector<std::string> classes_;
};

}  // namespace unpin
