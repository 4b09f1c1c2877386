#pragma once

#include <vector>

#include "commands/traps.h"

namespace unpin {

/// The changes that a watchpoint saw an extension make to one count, during one call.
class CountLedger {
 public:
  /// The extension's part of a backtrace, the innermost first.
  using Stack = std::vector<Traps::Frame>;

  void take(Stack stack);
  /// A count does not say which reference is released. It is taken to be the one that was taken
  /// nearest in the tree of calls, and of those the latest.
  void release(const Stack& stack);

  size_t changes() const { return changes_; }
  /// Each stack that took a reference and kept it: first those that did so most, then the earliest.
  std::vector<Stack> unreleased() const;
  /// Those, and then the other stacks that took one.
  std::vector<Stack> takes() const;

 private:
  struct Take {
    Stack stack;
    bool is_released = false;
  };

  std::vector<Take> takes_;
  size_t changes_ = 0;
};

bool is_same_path(const CountLedger::Stack& one, const CountLedger::Stack& other);

}  // namespace unpin
