#include "analysis/diagnosis/finding.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <set>

#include "analysis/diagnosis/blame.h"
#include "analysis/diagnosis/lost_counts.h"

namespace unpin {
namespace {

constexpr size_t kMostFixes = 3;
constexpr size_t kMostFixesTried = 12;
// Two of a thing may be "current" and "previous"; three look like a habit.
constexpr uint64_t kSuspectEntries = 3;

uint64_t count_held(const RetentionGraph& retention, const Region& region, EdgeClassId id) {
  absl::flat_hash_set<uint32_t> keys;
  absl::flat_hash_set<uint32_t> values;
  for (const Link& link : region.links) {
    if (!retention.classes().is_in(link.edge_class, id)) continue;
    const bool is_key = retention.classes()[link.edge_class].kind == LabelKind::Key;
    (is_key ? keys : values).insert(link.to);
  }
  return retention.classes()[id].kind == LabelKind::Key || values.empty() ? keys.size()
                                                                          : values.size();
}

/// Whether a tensor's graph starts with a run of one operation, as that of a running total does.
bool is_accumulated(const Snapshot& snapshot, NodeId tensor) {
  NodeId node = snapshot.follow(tensor, "grad_fn");
  for (uint64_t run = 1; run < kSuspectEntries && node != NodeId::None; ++run) {
    NodeId same = NodeId::None;
    for (const EdgeId edge : snapshot.edges(node)) {
      if (class_name(snapshot, snapshot.target[edge]) == class_name(snapshot, node))
        same = snapshot.target[edge];
    }
    node = same;
  }
  return node != NodeId::None;
}

/// Every training step has a graph in a variable or two, and in a library's outputs.
bool is_stray_graph(RetentionGraph& retention, const Region& region, EdgeClassId id) {
  const EdgeClass& edges = retention.classes()[id];
  const bool is_variable = edges.kind == LabelKind::Local || edges.kind == LabelKind::Global;
  const bool is_users = retention.source_facts(id).in_user_code;
  if (edges.is_entries())
    return (is_users || retention.source_facts(id).grows) &&
           count_held(retention, region, id) >= kSuspectEntries;
  return (is_users && !is_variable) || std::ranges::any_of(region.links, [&](const Link& link) {
           return link.edge_class == id &&
                  is_accumulated(retention.snapshot(),
                                 retention.snapshot().shown(region.nodes[link.to]));
         });
}

bool is_suspect(RetentionGraph& retention, const HolderGroup& group, const Region& region,
                const Culprit& culprit) {
  const EdgeClass& edges = retention.classes()[culprit.edges];
  const auto holds_many = [&] {
    return count_held(retention, region, culprit.edges) >= kSuspectEntries;
  };
  switch (culprit.reason) {
    case Reason::KeepsGraph: return is_stray_graph(retention, region, culprit.edges);
    case Reason::TraceCapture:
    case Reason::JitCache: return group.targets.size() >= kSuspectEntries;
    case Reason::Entries:
      if (edges.native) return edges.origin != Origin::Library && holds_many();
      return retention.source_facts(culprit.edges).grows && !edges.bounded && holds_many();
    default: return is_known_shape(culprit.reason);
  }
}

/// A library's container, and a way on from it that only a search of the library's memory found.
bool rests_on_a_guess(RetentionGraph& retention, const HolderGroup& group,
                      const Simulation& simulation) {
  const Culprit& first = group.culprits.front();
  if (first.reason != Reason::Entries || retention.source_facts(first.edges).in_user_code)
    return false;
  for (uint32_t node = simulation.region.index_of(group.targets.front());
       simulation.tree.via[node] != kNone; node = simulation.tree.parent[node]) {
    const EdgeClassId id = simulation.region.links[simulation.tree.via[node]].edge_class;
    if (id == EdgeClassId::None) continue;
    const EdgeClass& edges = retention.classes()[id];
    if (edges.native && edges.name == StringId::Empty && edges.origin == Origin::Library)
      return true;
  }
  return false;
}

/// Each instance has a running frame of its own, as when threads are started and never stopped.
bool is_held_by_many_threads(const Snapshot& snapshot, const HolderGroup& group,
                             const Simulation& simulation) {
  std::set<NodeId> frames;
  std::set<ScopeId> functions;
  for (const NodeId target : group.targets) {
    const uint32_t root = simulation.tree.start[simulation.region.index_of(target)];
    if (snapshot.shape(simulation.region.nodes[root]) != Shape::Frame) return false;
    frames.insert(simulation.region.nodes[root]);
    functions.insert(snapshot.scope(simulation.region.nodes[root]));
  }
  return frames.size() >= kSuspectEntries && functions.size() == 1;
}

std::string names_in(const RetentionGraph& retention, const HolderGroup& group,
                     const Simulation& simulation) {
  std::set<std::string> parts;
  for (const Culprit& culprit : group.culprits)
    parts.insert(retention.classes()[culprit.edges].identity);
  // The same cycle is harmless in one place and a leak in another, so its ways out count.
  for (const Arc& arc : simulation.tree.dead_arcs) {
    const EdgeClassId id = simulation.region.links[arc.link].edge_class;
    const uint32_t cycle = simulation.tree.cycle_of[arc.from];
    if (cycle != kNone && cycle != simulation.tree.cycle_of[arc.to] && id != EdgeClassId::None) {
      parts.insert("out " + retention.classes()[id].identity);
    }
  }
  if (group.native_holder != ClassId::None)
    parts.insert(qualified_name(retention.snapshot(), group.native_holder));
  const bool has_bytes = retention.snapshot().buffer(group.targets.front()) != nullptr;
  return fmt::format("{} {} {}\n{}", to_string(kind_of(group.life)), raw(group.rest), has_bytes,
                     fmt::join(parts, "\n"));
}

NodeId largest_target(const Snapshot& snapshot, const HolderGroup& group) {
  return *std::ranges::max_element(group.targets, {}, [&](NodeId node) {
    const Buffer* buffer = snapshot.buffer(node);
    // The deepest part of a graph shows how long it has become.
    const bool is_graph =
        !group.culprits.empty() && group.culprits.front().reason == Reason::KeepsGraph;
    return std::pair(buffer == nullptr ? 0 : buffer->bytes, is_graph ? node : NodeId{});
  });
}

bool shows_a_cut(const Trace& trace) {
  return std::ranges::any_of(trace.cycle, &Hop::is_cut) ||
         std::ranges::any_of(trace.path, &Hop::is_cut);
}

class Explainer {
 public:
  Explainer(RetentionGraph& retention, const HolderGroup& group, const Simulation& simulation)
      : retention_(retention),
        group_(group),
        simulation_(simulation),
        region_(simulation.region),
        cut_(cut_of(group.culprits)),
        sample_(region_.index_of(largest_target(retention.snapshot(), group))),
        around_sample_(retention.region_of(std::span(&region_.nodes[sample_], 1))) {}

  std::vector<Trace> traces() {
    std::vector<Trace> traces;
    const uint32_t sample = around_sample_.index_of(region_.nodes[sample_]);
    // With the other culprits cut, the way that is left goes through this one.
    for (const EdgeClassId id : cut_) {
      Cut others = cut_;
      std::erase(others, id);
      const Simulation simulation = retention_.simulate_cut(around_sample_, others);
      if (simulation.liveness.life[sample] == Life::Freed) continue;
      traces.push_back(trace_to(retention_, simulation, sample, {id}));
      if (shows_a_cut(traces.back())) continue;
      // The edge that keeps a weak key alive need not be on the way to the buffer.
      const auto link = std::ranges::find(around_sample_.links, id, &Link::edge_class);
      if (link != around_sample_.links.end())
        traces.push_back(trace_to(retention_, simulation, link->to, {id}));
    }
    if (group_.rest != HolderGroup::Rest::Nothing || traces.empty()) {
      const Cut applied = group_.rest == HolderGroup::Rest::Nothing ? Cut() : cut_;
      traces.push_back(
          trace_to(retention_, retention_.simulate_cut(around_sample_, applied), sample, {}));
    }
    return traces;
  }

  std::vector<Fix> fixes() {
    if (group_.culprits.empty()) return {};
    std::vector<Fix> fixes{make_fix(group_.culprits)};
    if (group_.rest != HolderGroup::Rest::Nothing) return fixes;
    std::vector<Culprit> choices = Blame(retention_, simulation_).choices(sample_);
    std::ranges::stable_sort(choices, {}, [](const Culprit& choice) {
      return is_known_shape(choice.reason) ? Reason::KeyedDict : choice.reason;
    });
    choices.resize(std::min(choices.size(), kMostFixesTried));
    const Reason first = group_.culprits.front().reason;
    for (Culprit choice : choices) {
      // The variable that names a container is no other fix than emptying it.
      const bool is_same = std::ranges::any_of(cut_, [&](EdgeClassId id) {
        return id == choice.edges || retention_.classes()[id].parent == choice.edges;
      });
      const bool is_needless = choice.reason == Reason::Owner && first != Reason::Owner;
      if (is_same || is_needless || !releases(retention_, region_, group_, Cut{choice.edges}))
        continue;
      // The other side of a back-pointer owns; made weak, it would drop what is still in use.
      if (choice.reason == Reason::BackPointer && first != Reason::Capture)
        choice.reason = Reason::CycleEdge;
      fixes.push_back(make_fix(std::span(&choice, 1)));
      if (fixes.size() == kMostFixes || choice.reason == Reason::OwnData) break;
    }
    return fixes;
  }

 private:
  EdgeId sample_edge(EdgeClassId id) const {
    for (const Region* region : {&around_sample_, &region_}) {
      const auto own = std::ranges::find(region->links, id, &Link::edge_class);
      if (own != region->links.end()) return own->edge;
    }
    return std::ranges::find_if(
               region_.links,
               [&](const Link& link) { return retention_.classes().is_in(link.edge_class, id); })
        ->edge;
  }

  Fix make_fix(std::span<const Culprit> culprits) {
    Fix fix;
    for (const auto& [id, reason] : culprits) {
      fix.edges.push_back(
          {retention_.classes()[id], reason, retention_.source_facts(id), sample_edge(id)});
    }
    const Outcome outcome = retention_.outcome_of(cut_of(culprits));
    fix.needs_collection = !outcome.after_collection.empty();
    fix.frees_bytes = buffer_bytes(retention_.snapshot(), outcome.at_once) +
                      buffer_bytes(retention_.snapshot(), outcome.after_collection);
    return fix;
  }

  RetentionGraph& retention_;
  const HolderGroup& group_;
  const Simulation& simulation_;
  const Region& region_;
  Cut cut_;
  uint32_t sample_;
  Region around_sample_;
};

}  // namespace

std::string_view to_string(Kind kind) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"cycle", "uncollectable", "retained", "refcount"});
  return kNames[raw(kind)];
}

std::string_view to_string(Verdict verdict) {
  constexpr auto kNames = std::to_array<std::string_view>({"leak", "suspect", "held"});
  return kNames[raw(verdict)];
}

Kind kind_of(Life life) {
  if (life == Life::Reachable) return Kind::Retained;
  if (life == Life::Lost) return Kind::Refcount;
  return life == Life::Uncollectable ? Kind::Uncollectable : Kind::Cycle;
}

std::vector<Location> Fix::sites() const {
  // Each edge's likeliest line comes before any edge's second.
  std::vector<Location> all;
  for (size_t rank = 0, added = 1; added != 0; ++rank) {
    added = 0;
    for (const FixEdge& edge : edges) {
      if (rank >= edge.source.sites.size()) continue;
      ++added;
      if (std::ranges::find(all, edge.source.sites[rank]) == all.end())
        all.push_back(edge.source.sites[rank]);
    }
  }
  return all;
}

std::string signature_of(std::string_view names) {
  return fmt::format("{:08x}", XXH32(names.data(), names.size(), 0));
}

Finding diagnose(RetentionGraph& retention, const HolderGroup& group, const Region& region) {
  const Simulation simulation = retention.simulate_cut(region, {});
  Finding finding{.signature = signature_of(names_in(retention, group, simulation)),
                  .kind = kind_of(group.life),
                  .rest = group.rest,
                  .instances = group.targets.size(),
                  .bytes = buffer_bytes(retention.snapshot(), group.targets),
                  .devices = bytes_by_device(retention.snapshot(), group.targets),
                  .targets = group.targets};
  if (group.life == Life::Lost) {
    finding.verdict = Verdict::Leak;
    finding.rest = HolderGroup::Rest::Nothing;
    finding.instances = std::ranges::count(region.rooting, Rooting::Lost);
  } else if (group.life != Life::Reachable) {
    finding.verdict = Verdict::Leak;
    finding.instances = std::ranges::count_if(simulation.tree.cycles, &Cycle::is_outermost);
  } else if (!group.culprits.empty()) {
    // An entry of JAX's caches is in several of them, in many pieces.
    if (group.culprits.front().reason != Reason::JitCache)
      finding.instances = count_held(retention, region, group.culprits.front().edges);
    const bool all_suspect = std::ranges::all_of(
        group.culprits, [&](const Culprit& c) { return is_suspect(retention, group, region, c); });
    if ((all_suspect && !rests_on_a_guess(retention, group, simulation)) ||
        is_held_by_many_threads(retention.snapshot(), group, simulation))
      finding.verdict = Verdict::Suspect;
  }
  Explainer explainer(retention, group, simulation);
  finding.fixes = group.life == Life::Lost ? std::vector{release_of(finding)} : explainer.fixes();
  finding.traces = explainer.traces();
  return finding;
}

}  // namespace unpin
