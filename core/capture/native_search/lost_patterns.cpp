#include "capture/native_search/lost_patterns.h"

namespace unpin::native_search {
namespace {

constexpr uint32_t kFewestForAPattern = 2;

}  // namespace

LostPatterns::LostPatterns(const Snapshot& draft) : draft_(draft) {
  for (const Buffer& buffer : draft.buffers) bytes_.emplace(buffer.node, buffer.bytes);
}

std::optional<LostPatterns::SizedPath> LostPatterns::path_to_buffer(NodeId node) const {
  ClassPath path{};
  for (ClassId& type : path) {
    type = draft_.class_of[node];
    if (const auto bytes = bytes_.find(node); bytes != bytes_.end())
      return SizedPath{path, bytes->second};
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
  if (const std::optional<SizedPath> path = path_to_buffer(node)) {
    ++lost_[path->first];
    ++lost_by_size_[*path];
  } else if (draft_.shape(node) == Shape::Object && draft_.type(node).origin != Origin::Standard) {
    lost_classes_.insert(draft_.class_of[node]);
  }
}

void LostPatterns::add_doubtful(NodeId node) {
  if (const std::optional<SizedPath> path = path_to_buffer(node)) ++doubtful_[*path];
}

bool LostPatterns::is_series(const SizedPath& path) const {
  const auto count = [&](const auto& counts) {
    return counts.contains(path) ? counts.at(path) : 0;
  };
  return count(lost_by_size_) >= kFewestForAPattern ||
         (count(lost_by_size_) != 0 && count(doubtful_) >= kFewestForAPattern);
}

bool LostPatterns::matches(NodeId node) const {
  const std::optional<SizedPath> path = path_to_buffer(node);
  if (!path) return lost_classes_.contains(draft_.class_of[node]);
  return lost_.contains(path->first) &&
         (lost_.at(path->first) >= kFewestForAPattern || is_series(*path));
}

bool LostPatterns::matches_with_size(NodeId node) const {
  const std::optional<SizedPath> path = lost_.empty() ? std::nullopt : path_to_buffer(node);
  return path && is_series(*path);
}

}  // namespace unpin::native_search
