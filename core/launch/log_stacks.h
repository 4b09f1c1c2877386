#pragma once

#include <map>

#include "launch/store_log.h"
#include "snapshot/snapshot.h"
#include "snapshot/stack_interner.h"

namespace unpin {

/// Puts the stacks of a log in a snapshot's table. No string may be added to the snapshot
/// meanwhile.
class LogStacks {
 public:
  LogStacks(const StoreLog& log, Snapshot& snapshot);

  StackId operator()(uint32_t innermost);

 private:
  /// None for code that has been freed since.
  ScopeId scope_of(const StoreLog::Frame& frame) const;

  const StoreLog& log_;
  Snapshot& snapshot_;
  std::multimap<std::pair<std::string_view, uint32_t>, ScopeId> by_place_;
  absl::flat_hash_map<uint32_t, StackId> stacks_;
  StackInterner interner_;
};

}  // namespace unpin
