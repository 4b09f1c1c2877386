// How the walker records what a Readout has besides references: buffers, tensors and the like.

#include <algorithm>

#include "capture/python/walker.h"

namespace unpin::python {

std::optional<Buffer> Walker::buffer_of(const BufferReading& reading) const {
  const NodeId owner = index_.find(reading.owner);
  if (owner == NodeId::None) return std::nullopt;
  return Buffer{owner, reading.device, reading.bytes, reading.data};
}

void Walker::add_payload(NodeId node, const Readout::Payload& payload) {
  constexpr uint64_t kSmallestBuffer = uint64_t{64} << 10U;
  // Of an object and its part, whichever is read first counts the bytes.
  const bool is_counted = draft().has(node, NodeFlag::Folded) ||
                          (payload.part != Address::Null && index_.find(payload.part) < node);
  if (is_counted) return;
  if (payload.bytes < kSmallestBuffer) {
    draft().size[node] += static_cast<uint32_t>(payload.bytes);
  } else if (memory().is_mapped(payload.data, payload.bytes)) {
    draft().buffers.push_back({node, builder_.string("cpu"), payload.bytes, payload.data});
  }
}

/// Applies what makes one node stand for several objects.
void Walker::apply_merges(const Readout::Extras& extras) {
  for (const auto& [object, removed, added] : extras.owner_changes) {
    const NodeId node = index_.find(object);
    if (node == NodeId::None) continue;
    uint32_t& owners = draft().owners[node];
    owners = std::max(owners, removed) - removed + added;
  }
  for (const auto& [address, object] : extras.aliases) {
    const NodeId node = index_.find(object);
    if (node == NodeId::None) continue;
    index_.claim(address);
    aliases_.emplace_back(address, node);
  }
}

/// Call it after `add_edges`, which makes the nodes that `extras` names.
void Walker::apply_extras(NodeId node, const Readout::Extras& extras) {
  // The detail of a folded node already names the node that it is a part of.
  if (extras.detail && !draft().has(node, NodeFlag::Folded)) draft().detail[node] = *extras.detail;
  if (extras.payload) add_payload(node, *extras.payload);
  if (const auto& tensor = extras.tensor) {
    builder_.add_tensor({.node = node,
                         .storage = index_.find(tensor->storage.address),
                         .dtype = tensor->dtype,
                         .element_bytes = tensor->element_bytes},
                        tensor->shape ? std::optional(std::span(*tensor->shape)) : std::nullopt);
  }
  for (const auto& [words, pointers] : extras.undecoded)
    undecoded_.push_back({node, pointers, words});
  for (const BufferReading& reading : extras.buffers) {
    if (const std::optional<Buffer> buffer = buffer_of(reading)) draft().buffers.push_back(*buffer);
  }
  for (const auto& [reading, lender] : extras.loans) {
    if (const std::optional<Buffer> buffer = buffer_of(reading))
      loans_.push_back({*buffer, index_.find(lender)});
  }
  apply_merges(extras);
}

}  // namespace unpin::python
