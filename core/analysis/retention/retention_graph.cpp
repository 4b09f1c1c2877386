#include "analysis/retention/retention_graph.h"
#include "snapshot/queries.h"

#include <absl/container/flat_hash_set.h>

namespace unpin {
namespace {

Region relevant_region(const Snapshot& snapshot, Ownership& ownership, std::span<const NodeId> also,
                       Progress& progress) {
  std::vector<NodeId> targets = ownership.possibly_dead();
  for (const Buffer& buffer : snapshot.buffers) targets.push_back(buffer.node);
  std::ranges::copy(payload_nodes(snapshot), std::back_inserter(targets));
  targets.insert(targets.end(), also.begin(), also.end());
  progress.at("finding holders");
  return ownership.region_of(targets);
}

}  // namespace

RetentionGraph::RetentionGraph(const Snapshot& snapshot, Progress& progress,
                               std::span<const NodeId> also, ShellNames shell_names)
    : snapshot_(snapshot),
      progress_(progress),
      shell_names_(shell_names),
      ownership_(snapshot),
      sources_(snapshot),
      region_(relevant_region(snapshot, ownership_, also, progress)),
      simulation_(snapshot, region_, holds_as_captured(snapshot, region_), shell_names),
      classes_(snapshot, sources_, region_, simulation_.tree),
      parts_(region_),
      links_by_class_(classes_.all().size(), region_.links.size(),
                      [&](uint32_t link) { return raw(region_.links[link].edge_class); }),
      links_by_finer_class_(classes_.all().size(), region_.links.size(),
                            [&](uint32_t link) { return raw(region_.links[link].finer_class); }),
      has_bytes_(region_.size()),
      is_behind_cut_(region_.size()) {
  const auto mark = [&](NodeId node) {
    const uint32_t index = region_.index_of(node);
    if (index < region_.size() && region_.nodes[index] == node) has_bytes_[index] = true;
  };
  for (const Buffer& buffer : snapshot.buffers) mark(buffer.node);
  for (const NativePayload& payload : snapshot.payloads) {
    if (payload.bytes != 0) mark(payload.node);
  }
}

const SourceFacts& RetentionGraph::source_facts(EdgeClassId id) {
  const auto [entry, is_new] = source_facts_.try_emplace(id);
  if (is_new) entry->second = sources_.source_facts(classes_.all(), id);
  return entry->second;
}

std::pair<EdgeClass, SourceFacts> RetentionGraph::entries_of(NodeId container) {
  uint32_t node = region_.index_of(container);
  for (const uint32_t link : region_.out[node]) {
    EdgeClassId id = region_.links[link].edge_class;
    if (id == EdgeClassId::None || !classes_[id].is_entries()) continue;
    if (classes_[id].kind == LabelKind::Key) id = classes_[id].sibling;
    return {classes_[id], source_facts(id)};
  }
  EdgeClassId parent = EdgeClassId::None;
  for (; parent == EdgeClassId::None && simulation_.tree.via[node] != kNone;
       node = simulation_.tree.parent[node])
    parent = region_.links[simulation_.tree.via[node]].edge_class;
  const std::string type(class_name(snapshot_, container));
  const EdgeClass above = parent != EdgeClassId::None
                              ? classes_[parent]
                              : EdgeClass{.label = type,
                                          .noun = type,
                                          .identity = type,
                                          .top = {.holder = snapshot_.class_of[container]}};
  EdgeClass entries{.label = above.label,
                    .noun = above.noun,
                    .identity = above.identity,
                    .top = above.top,
                    .container_name = above.is_entries() ? StringId::Empty : above.name,
                    .kind = LabelKind::Item,
                    .parent = parent,
                    .holder_shape = snapshot_.shape(container),
                    .origin = above.origin,
                    .cuttable = true,
                    .bounded = snapshot_.has(container, NodeFlag::Bounded)};
  entries.add_subscript("[*]");
  // The sources need only the class and those above it, each of which has the next as its parent.
  Column<EdgeClassId, EdgeClass> lineage;
  for (EdgeClassId id = lineage.add(entries); lineage[id].parent != EdgeClassId::None;) {
    const EdgeClassId next = lineage.add(classes_[lineage[id].parent]);
    lineage[id].parent = next;
    id = next;
  }
  return {std::move(entries), sources_.source_facts(lineage, EdgeClassId{})};
}

Region RetentionGraph::region_of(std::span<const NodeId> targets) { return parts_.around(targets); }

Liveness RetentionGraph::liveness_after(const Region& region,
                                        std::span<const EdgeClassId> cut) const {
  progress_.at("testing fixes");
  return replay(snapshot_, region, classes_.holds_without(region, cut));
}

Simulation RetentionGraph::simulate_cut(const Region& region,
                                        std::span<const EdgeClassId> cut) const {
  progress_.at("testing fixes");
  return {snapshot_, region, classes_.holds_without(region, cut), shell_names_};
}

std::vector<size_t> RetentionGraph::arcs_left_without(const Region& region, const Cycle& cycle,
                                                      std::span<const EdgeClassId> cuts) {
  // A small cycle is measured sooner than it is looked up.
  constexpr size_t kWorthKeeping = 64;
  const bool is_kept = cycle.arcs.size() >= kWorthKeeping && !cuts.empty();
  size_t hash = 0;
  for (const Arc& arc : std::span(cycle.arcs).first(is_kept ? cycle.arcs.size() : 0))
    hash = absl::HashOf(hash, region.nodes[arc.from], region.links[arc.link].edge);
  absl::flat_hash_map<uint32_t, uint32_t> members;
  std::vector<Arc> arcs, kept;  // among the members, with the class in place of the link
  std::vector<size_t> left;
  for (const EdgeClassId cut : cuts) {
    if (const auto known = arcs_left_.find({hash, cut}); is_kept && known != arcs_left_.end()) {
      left.push_back(known->second);
      continue;
    }
    progress_.at("testing fixes");
    if (arcs.empty()) {
      arcs.reserve(cycle.arcs.size());
      kept.reserve(cycle.arcs.size());
      for (const Arc& arc : cycle.arcs) members.try_emplace(arc.from, members.size());
      for (const Arc& arc : cycle.arcs) {
        arcs.push_back(
            {members.at(arc.from), members.at(arc.to), raw(region.links[arc.link].edge_class)});
      }
    }
    kept.clear();
    std::ranges::remove_copy(arcs, std::back_inserter(kept), raw(cut), &Arc::link);
    const std::vector<uint32_t> component = strong_components(members.size(), kept);
    left.push_back(std::ranges::count_if(
        kept, [&](const Arc& arc) { return component[arc.from] == component[arc.to]; }));
    if (is_kept) arcs_left_.emplace(std::pair(hash, cut), left.back());
  }
  return left;
}

std::vector<NodeId> RetentionGraph::bytes_behind(std::span<const EdgeClassId> cut) {
  std::vector<uint32_t> reached, pending;
  const auto reach = [&](std::span<const uint32_t> links) {
    for (const uint32_t link : links) {
      const uint32_t node = region_.links[link].to;
      if (!is_behind_cut_[node]) pending.push_back(node);
      is_behind_cut_[node] = true;
    }
  };
  for (const EdgeClassId id : cut) {
    reach(links_by_class_[raw(id)]);
    if (classes_[id].finer != Finer::No) reach(links_by_finer_class_[raw(id)]);
    if (classes_[id].sibling != EdgeClassId::None)
      reach(links_by_class_[raw(classes_[id].sibling)]);
  }
  while (!pending.empty()) {
    reached.push_back(pending.back());
    pending.pop_back();
    reach(region_.out[reached.back()]);
    reach(region_.keyed[reached.back()]);
  }
  std::vector<NodeId> buffers;
  for (const uint32_t node : reached) {
    is_behind_cut_[node] = false;
    if (has_bytes_[node]) buffers.push_back(region_.nodes[node]);
  }
  return buffers;
}

Outcome RetentionGraph::outcome_of(std::span<const EdgeClassId> cut) {
  const std::vector<NodeId> buffers = bytes_behind(cut);
  const Region region = region_of(buffers);
  const Liveness liveness = liveness_after(region, cut);
  Outcome outcome;
  for (const NodeId buffer : buffers) {
    const Life after = liveness.life[region.index_of(buffer)];
    const bool stays = after == life(buffer) || !is_collectable(after);
    if (!stays) outcome.native_bytes += snapshot_.native_bytes(buffer);
    if (snapshot_.buffer(buffer) == nullptr) continue;
    if (stays) {
      outcome.still_held.push_back(buffer);
    } else {
      (after == Life::Freed ? outcome.at_once : outcome.after_collection).push_back(buffer);
    }
  }
  return outcome;
}

RetentionGraph::Views RetentionGraph::views_of(NodeId buffer) const {
  Views views;
  std::vector<NodeId> parts{buffer};
  absl::flat_hash_set<NodeId> seen;
  for (size_t next = 0; next < parts.size(); ++next) {
    const NodeId node = parts[next];
    bool is_held = ownership_.rooting(node) != Rooting::None;
    for (const auto& [holder, edge] : ownership_.references_to(node)) {
      if (!is_within_tensor(snapshot_, holder, edge)) {
        is_held = true;
      } else if (holder != buffer && seen.insert(holder).second) {
        parts.push_back(holder);
      }
    }
    const Tensor* tensor = snapshot_.tensor(node);
    const bool is_view = tensor != nullptr && tensor->storage == buffer;
    views.tensors += uint64_t{is_view};
    if (!is_held) continue;
    const bool is_sized = is_view && tensor->rank != kNone && tensor->element_bytes != 0;
    const uint64_t whole = snapshot_.buffer(buffer)->bytes;
    views.bytes_in_use += is_sized ? std::min(whole, snapshot_.element_bytes(*tensor)) : whole;
  }
  return views;
}

bool RetentionGraph::is_mostly_unused(NodeId buffer) const {
  constexpr uint64_t kSmallShare = 4;
  const Buffer* record = snapshot_.buffer(buffer);
  return record != nullptr && views_of(buffer).bytes_in_use <= record->bytes / kSmallShare;
}

}  // namespace unpin
