#include "analysis/prediction.h"

#include "analysis/neighbours.h"

namespace unpin {
namespace {

Cut classes_called(const Study& study, std::span<const EdgeName> names) {
  Cut cut;
  for (const EdgeClassId id : study.classes().all().ids()) {
    const EdgeClass& edges = study.classes()[id];
    const auto is_it = [&](const EdgeName& name) {
      return name.identity == edges.identity && name == EdgeName(study.snapshot(), edges);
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

Prediction predict(Study& study, std::span<const EdgeName> names, std::span<const NodeId> watched) {
  const Snapshot& snapshot = study.snapshot();
  const Cut cut = classes_called(study, names);
  const Outcome outcome = study.outcome_of(cut);
  std::vector<NodeId> freed = outcome.at_once;
  freed.insert(freed.end(), outcome.after_collection.begin(), outcome.after_collection.end());
  Prediction prediction{
      .report = {.devices = bytes_by_device(snapshot, freed),
                 .frees_bytes = buffer_bytes(snapshot, freed),
                 .frees_buffers = freed.size(),
                 .bytes_after_collection = buffer_bytes(snapshot, outcome.after_collection),
                 .still_held_bytes = buffer_bytes(snapshot, outcome.still_held)}};
  for (const EdgeName& name : names) prediction.report.labels.push_back(name.label);

  std::vector<NodeId> known(watched.begin(), watched.end());
  std::erase_if(known, [&](NodeId node) { return !covers(study, node); });
  const Region region = study.region_of(known);
  const Fate fate = study.fate_without(region, cut);
  for (const NodeId node : known) {
    const Life after = fate.life[region.index_of(node)];
    if (after != study.life(node) && after <= Life::Collectable) prediction.released[node] = after;
  }
  return prediction;
}

}  // namespace unpin
