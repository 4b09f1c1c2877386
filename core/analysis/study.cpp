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
      classes_(snapshot, sources_, region_, scene_.tree),
      links_by_class_(classes_.all().size(), region_.links.size(),
                      [&](uint32_t link) { return raw(region_.links[link].edge_class); }) {}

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

std::vector<NodeId> Study::buffers_behind(std::span<const EdgeClassId> cut) const {
  std::vector<bool> reached(region_.size());
  std::vector<uint32_t> pending;
  const auto reach = [&](std::span<const uint32_t> links) {
    for (const uint32_t link : links) {
      const uint32_t node = region_.links[link].to;
      if (!reached[node]) pending.push_back(node);
      reached[node] = true;
    }
  };
  for (const EdgeClassId id : cut) {
    reach(links_by_class_[raw(id)]);
    if (classes_[id].sibling != EdgeClassId::None)
      reach(links_by_class_[raw(classes_[id].sibling)]);
  }
  std::vector<NodeId> buffers;
  while (!pending.empty()) {
    const uint32_t node = pending.back();
    pending.pop_back();
    if (snapshot_.buffer(region_.nodes[node]) != nullptr) buffers.push_back(region_.nodes[node]);
    reach(region_.out[node]);
    reach(region_.keyed[node]);
  }
  return buffers;
}

Outcome Study::outcome_of(std::span<const EdgeClassId> cut) {
  const std::vector<NodeId> buffers = buffers_behind(cut);
  const Region region = region_of(buffers);
  const Fate fate = fate_without(region, cut);
  Outcome outcome;
  for (const NodeId buffer : buffers) {
    const Life after = fate.life[region.index_of(buffer)];
    if (after == life(buffer) || after > Life::Collectable) {
      outcome.still_held.push_back(buffer);
    } else {
      (after == Life::Freed ? outcome.at_once : outcome.after_collection).push_back(buffer);
    }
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
