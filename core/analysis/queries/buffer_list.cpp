#include "analysis/queries/buffer_list.h"

#include <tuple>

namespace unpin {

BufferList list_buffers(RetentionGraph& retention, uint64_t min_bytes, uint64_t limit) {
  const Snapshot& snapshot = retention.snapshot();
  const Simulation& simulation = retention.as_captured();
  std::vector<const Buffer*> buffers;
  buffers.reserve(snapshot.buffers.size());
  for (const Buffer& buffer : snapshot.buffers) buffers.push_back(&buffer);
  std::ranges::stable_sort(buffers, {}, [&](const Buffer* buffer) {
    return std::tuple(is_host(snapshot, buffer->device), ~buffer->bytes);
  });

  BufferList list{.devices = bytes_by_device(snapshot, buffer_nodes(snapshot)),
                  .accounting = account_for(retention)};
  for (const Buffer* buffer : buffers) {
    if (buffer->bytes < min_bytes || list.rows.size() >= limit) {
      list.unlisted.bytes += buffer->bytes;
      ++list.unlisted.buffers;
      continue;
    }
    retention.progress().at("listing buffers");
    const uint32_t node = simulation.region.index_of(buffer->node);
    list.rows.push_back({.buffer = buffer,
                         .shown = simulation.region.nodes[shown_for(snapshot, simulation, node)],
                         .tensors = retention.views_of(buffer->node).tensors,
                         .kind = kind_of(simulation.liveness.life[node]),
                         .owner = expression_for(snapshot, simulation, node)});
  }
  return list;
}

}  // namespace unpin
