#include "snapshot/file/migration.h"

#include <algorithm>
#include "base/text.h"
#include "snapshot/stack_interner.h"

namespace unpin {

void derive_stacks_from_node_order(Snapshot& snapshot) {
  StackInterner interner;
  bool is_in_thread = false;
  StackId stack = StackId::None;
  for (const NodeId node : snapshot.nodes()) {
    const bool is_root = snapshot.has(node, NodeFlag::Root);
    if (is_in_thread && is_root && snapshot.shape(node) == Shape::Frame) {
      stack = interner.intern({.caller = stack, .scope = snapshot.scope(node)}, snapshot.stacks);
      snapshot.running_frames.push_back({node, stack});
    } else {
      is_in_thread = is_root && snapshot.shape(node) == Shape::Thread;
      stack = StackId::None;
    }
  }
}

void escape_invisible_marks(StringTable& strings) {
  const std::vector<uint64_t>& ends = strings.ends.values();
  if (ends.empty() || ends.back() != strings.bytes.size() || !std::ranges::is_sorted(ends)) return;
  StringTable escaped;
  for (const StringId id : strings.ends.ids()) {
    const std::string text = escape_invisible(strings[id]);
    escaped.bytes.insert(escaped.bytes.end(), text.begin(), text.end());
    escaped.ends.add(escaped.bytes.size());
  }
  strings = std::move(escaped);
}

}  // namespace unpin
