#include "capture/native_search/lost_patterns.h"

namespace unpin::native_search {

LostPatterns::LostPatterns(const Snapshot& draft) : draft_(draft) {
  for (const Buffer& buffer : draft.buffers) buffers_.insert(buffer.node);
}

std::optional<LostPatterns::ClassPath> LostPatterns::path_to_buffer(NodeId node) const {
  ClassPath path{};
  for (ClassId& type : path) {
    type = draft_.class_of[node];
    if (buffers_.contains(node)) return path;
    NodeId next = NodeId::None;
    for (const EdgeId edge : draft_.edges(node)) {
      if (is_plain_value(draft_.shape(draft_.target[edge]))) continue;
      next = draft_.target[edge];
      break;
    }
    if (next == NodeId::None) break;
    node = next;
  }
  return std::nullopt;
}

void LostPatterns::add_lost(NodeId node) {
  if (const std::optional<ClassPath> path = path_to_buffer(node)) ++lost_[*path];
}

bool LostPatterns::matches(NodeId node) const {
  constexpr uint32_t kFewestForAPattern = 2;
  const std::optional<ClassPath> path = lost_.empty() ? std::nullopt : path_to_buffer(node);
  return path && lost_.contains(*path) && lost_.at(*path) >= kFewestForAPattern;
}

}  // namespace unpin::native_search
