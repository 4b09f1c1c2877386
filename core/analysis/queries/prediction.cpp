#include "analysis/queries/prediction.h"

#include "analysis/queries/neighbours.h"

namespace unpin {
namespace {

Cut classes_called(const RetentionGraph& retention, std::span<const EdgeName> names) {
  Cut cut;
  for (const EdgeClassId id : retention.classes().all().ids()) {
    const EdgeClass& edges = retention.classes()[id];
    const auto is_it = [&](const EdgeName& name) {
      return name.identity == edges.identity && name == EdgeName(retention.snapshot(), edges);
    };
    if (std::ranges::any_of(names, is_it)) cut.push_back(id);
  }
  return cut;
}

}  // namespace

EdgeName::EdgeName(const Snapshot& snapshot, const EdgeClass& edges)
    : label(edges.label),
      identity(edges.identity),
      line(edges.scope == ScopeId::None ? 0 : snapshot.scopes[edges.scope].line) {}

Prediction predict(RetentionGraph& retention, std::span<const EdgeName> names,
                   std::span<const NodeId> watched) {
  const Snapshot& snapshot = retention.snapshot();
  const Cut cut = classes_called(retention, names);
  const Outcome outcome = retention.outcome_of(cut);
  std::vector<NodeId> freed = outcome.at_once;
  freed.insert(freed.end(), outcome.after_collection.begin(), outcome.after_collection.end());
  Prediction prediction{
      .report = {.devices = bytes_by_device(snapshot, freed),
                 .frees_bytes = buffer_bytes(snapshot, freed),
                 .frees_native_bytes = outcome.native_bytes,
                 .frees_buffers = freed.size(),
                 .bytes_after_collection = buffer_bytes(snapshot, outcome.after_collection),
                 .still_held_bytes = buffer_bytes(snapshot, outcome.still_held)}};
  for (const EdgeName& name : names) prediction.report.labels.push_back(name.label);

  std::vector<NodeId> known(watched.begin(), watched.end());
  std::erase_if(known, [&](NodeId node) { return !covers(retention, node); });
  const Region region = retention.region_of(known);
  const Liveness liveness = retention.liveness_after(region, cut);
  for (const NodeId node : known) {
    const Life after = liveness.life[region.index_of(node)];
    if (after != retention.life(node) && is_collectable(after)) prediction.released[node] = after;
  }
  return prediction;
}

}  // namespace unpin
