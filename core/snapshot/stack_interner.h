#pragma once

#include <absl/container/flat_hash_map.h>

#include <tuple>

#include "snapshot/model.h"

namespace unpin {

/// Gives equal stacks one id. Every record of the table must have been added through it.
class StackInterner {
 public:
  StackId intern(const StackFrame& frame, Column<StackId, StackFrame>& table) {
    const auto [entry, is_new] =
        ids_.try_emplace(Key{frame.caller, frame.scope, frame.line, frame.instruction});
    if (is_new) entry->second = table.add(frame);
    return entry->second;
  }

 private:
  using Key = std::tuple<StackId, ScopeId, uint32_t, Address>;

  absl::flat_hash_map<Key, StackId> ids_;
};

}  // namespace unpin
