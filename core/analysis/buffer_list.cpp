#include "analysis/buffer_list.h"

#include <tuple>

namespace unpin {

BufferList list_buffers(Study& study, uint64_t min_bytes, uint64_t limit) {
  const Snapshot& snapshot = study.snapshot();
  const Scene& scene = study.whole();
  std::vector<const Buffer*> buffers;
  buffers.reserve(snapshot.buffers.size());
  for (const Buffer& buffer : snapshot.buffers) buffers.push_back(&buffer);
  std::ranges::stable_sort(buffers, {}, [&](const Buffer* buffer) {
    return std::tuple(is_host(snapshot, buffer->device), ~buffer->bytes);
  });

  BufferList list{.devices = bytes_by_device(snapshot, buffer_nodes(snapshot)),
                  .accounting = account_for(study)};
  for (const Buffer* buffer : buffers) {
    if (buffer->bytes < min_bytes || list.rows.size() >= limit) {
      list.unlisted.bytes += buffer->bytes;
      ++list.unlisted.buffers;
      continue;
    }
    study.progress().at("listing buffers");
    const uint32_t node = scene.region.index_of(buffer->node);
    BufferRow row{.buffer = buffer,
                  .shown = buffer->node,
                  .kind = kind_of(scene.fate.life[node]),
                  .owner = expression_for(snapshot, scene, node)};
    // An array can be its own buffer.
    row.tensors = uint64_t{snapshot.tensor(buffer->node) != nullptr};
    for (const uint32_t link : scene.region.in[node]) {
      const Tensor* tensor = snapshot.tensor(scene.region.nodes[scene.region.links[link].from]);
      if (tensor == nullptr || tensor->storage != buffer->node) continue;
      if (row.tensors++ == 0 || link == scene.tree.via[node]) row.shown = tensor->node;
    }
    list.rows.push_back(std::move(row));
  }
  return list;
}

}  // namespace unpin
