#include "analysis/study.h"

namespace unpin {
namespace {

Region relevant_region(const Snapshot& snapshot, Ownership& ownership, std::span<const NodeId> also,
                       Progress& progress) {
  progress.at("finding dead objects");
  std::vector<NodeId> targets = ownership.possibly_dead();
  for (const Buffer& buffer : snapshot.buffers) targets.push_back(buffer.node);
  targets.insert(targets.end(), also.begin(), also.end());
  progress.at("finding holders");
  return ownership.region_of(targets);
}

}  // namespace

Study::Study(const Snapshot& snapshot, Progress& progress, std::span<const NodeId> also)
    : snapshot_(snapshot),
      progress_(progress),
      ownership_(snapshot),
      sources_(snapshot),
      region_(relevant_region(snapshot, ownership_, also, progress)),
      scene_(snapshot, region_, holds_as_captured(snapshot, region_)),
      classes_(snapshot, sources_, region_, scene_.tree) {}

const Evidence& Study::evidence(EdgeClassId id) {
  const auto [entry, is_new] = evidence_.try_emplace(id);
  if (is_new) entry->second = sources_.evidence(classes_.all(), id);
  return entry->second;
}

Region Study::region_of(std::span<const NodeId> targets) {
  Region region = ownership_.region_of(targets);
  classes_.annotate(region);
  return region;
}

Fate Study::fate_without(const Region& region, std::span<const EdgeClassId> cut) const {
  progress_.at("testing fixes");
  return replay(snapshot_, region, classes_.holds_without(region, cut));
}

Scene Study::scene_without(const Region& region, std::span<const EdgeClassId> cut) const {
  progress_.at("testing fixes");
  return {snapshot_, region, classes_.holds_without(region, cut)};
}

Outcome Study::outcome_of(std::span<const EdgeClassId> cut) const {
  const Fate fate = fate_without(region_, cut);
  Outcome outcome;
  for (const Buffer& buffer : snapshot_.buffers) {
    const uint32_t index = region_.index_of(buffer.node);
    if (fate.life[index] == scene_.fate.life[index]) continue;
    if (fate.life[index] == Life::Freed) outcome.at_once.push_back(buffer.node);
    if (fate.life[index] == Life::Collectable) outcome.after_collection.push_back(buffer.node);
  }
  return outcome;
}

bool Study::is_mostly_unused(NodeId buffer) const {
  constexpr uint64_t kSmallShare = 4;
  const Buffer* record = snapshot_.buffer(buffer);
  if (record == nullptr) return false;
  uint64_t used = 0;
  for (const Ownership::Reference& reference : ownership_.references_to(buffer)) {
    const Tensor* tensor = snapshot_.tensor(reference.holder);
    if (tensor == nullptr || tensor->rank == kNone || tensor->element_bytes == 0) return false;
    const bool only_a_base =
        ownership_.rooting(tensor->node) == Rooting::None &&
        std::ranges::all_of(ownership_.references_to(tensor->node),
                            [&](const Ownership::Reference& above) {
                              const Tensor* view = snapshot_.tensor(above.holder);
                              return view != nullptr && view->storage == buffer;
                            });
    if (!only_a_base) used += std::min(record->bytes, snapshot_.element_bytes(*tensor));
  }
  return !ownership_.references_to(buffer).empty() && used <= record->bytes / kSmallShare;
}

}  // namespace unpin
