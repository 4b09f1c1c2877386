#include "analysis/finding.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <xxhash.h>

#include <set>

#include "analysis/blame.h"

namespace unpin {
namespace {

constexpr size_t kMostFixes = 3;
constexpr size_t kMostTried = 12;
// Two of a thing may be "current" and "previous"; three look like a habit.
constexpr uint64_t kSuspectEntries = 3;

bool is_in(const Study& study, const Link& link, EdgeClassId id) {
  return link.edge_class == id ||
         (link.edge_class != EdgeClassId::None && study.classes()[link.edge_class].sibling == id);
}

uint64_t count_held(const Study& study, const Region& region, EdgeClassId id) {
  absl::flat_hash_set<uint32_t> keys;
  absl::flat_hash_set<uint32_t> values;
  for (const Link& link : region.links) {
    if (!is_in(study, link, id)) continue;
    const bool is_key = study.classes()[link.edge_class].kind == LabelKind::Key;
    (is_key ? keys : values).insert(link.to);
  }
  return study.classes()[id].kind == LabelKind::Key || values.empty() ? keys.size() : values.size();
}

bool is_suspect(Study& study, const Region& region, const Culprit& culprit) {
  if (culprit.reason != Reason::Entries) return is_known_shape(culprit.reason);
  return study.evidence(culprit.edges).grows && !study.classes()[culprit.edges].bounded &&
         count_held(study, region, culprit.edges) >= kSuspectEntries;
}

/// Each instance has a running frame of its own, as when threads are started and never stopped.
bool is_held_by_many_threads(const Snapshot& snapshot, const HolderGroup& group,
                             const Scene& scene) {
  std::set<NodeId> frames;
  std::set<ScopeId> functions;
  for (const NodeId target : group.targets) {
    const uint32_t root = scene.tree.start[scene.region.index_of(target)];
    if (snapshot.shape(scene.region.nodes[root]) != Shape::Frame) return false;
    frames.insert(scene.region.nodes[root]);
    functions.insert(snapshot.scope(scene.region.nodes[root]));
  }
  return frames.size() >= kSuspectEntries && functions.size() == 1;
}

std::string signature_of(const Study& study, const HolderGroup& group, const Scene& scene) {
  std::set<std::string> parts;
  for (const Culprit& culprit : group.culprits)
    parts.insert(study.classes()[culprit.edges].identity);
  // The same cycle is harmless in one place and a leak in another, so its ways out count.
  for (const Arc& arc : scene.tree.dead_arcs) {
    const EdgeClassId id = scene.region.links[arc.link].edge_class;
    const uint32_t cycle = scene.tree.cycle_of[arc.from];
    if (cycle != kNone && cycle != scene.tree.cycle_of[arc.to] && id != EdgeClassId::None) {
      parts.insert("out " + study.classes()[id].identity);
    }
  }
  const bool has_bytes = study.snapshot().buffer(group.targets.front()) != nullptr;
  const std::string text = fmt::format("{} {} {}\n{}", to_string(kind_of(group.life)),
                                       raw(group.rest), has_bytes, fmt::join(parts, "\n"));
  return fmt::format("{:08x}", XXH32(text.data(), text.size(), 0));
}

NodeId largest_target(const Snapshot& snapshot, const HolderGroup& group) {
  return *std::ranges::max_element(group.targets, {}, [&](NodeId node) {
    const Buffer* buffer = snapshot.buffer(node);
    return buffer == nullptr ? 0 : buffer->bytes;
  });
}

bool shows_a_cut(const Trace& trace) {
  return std::ranges::any_of(trace.cycle, &Hop::is_cut) ||
         std::ranges::any_of(trace.path, &Hop::is_cut);
}

class Explainer {
 public:
  Explainer(Study& study, const HolderGroup& group)
      : study_(study),
        group_(group),
        region_(study.region_of(group.targets)),
        cut_(cut_of(group.culprits)),
        sample_(region_.index_of(largest_target(study.snapshot(), group))),
        around_sample_(study.region_of(std::span(&region_.nodes[sample_], 1))) {}

  std::vector<Trace> traces() {
    std::vector<Trace> traces;
    const uint32_t sample = around_sample_.index_of(region_.nodes[sample_]);
    // With the other culprits cut, the way that is left goes through this one.
    for (const EdgeClassId id : cut_) {
      Cut others = cut_;
      std::erase(others, id);
      const Scene scene = study_.scene_without(around_sample_, others);
      if (scene.fate.life[sample] == Life::Freed) continue;
      traces.push_back(trace_to(study_, scene, sample, {id}));
      if (shows_a_cut(traces.back())) continue;
      // The edge that keeps a weak key alive need not be on the way to the buffer.
      const auto link = std::ranges::find(around_sample_.links, id, &Link::edge_class);
      if (link != around_sample_.links.end())
        traces.push_back(trace_to(study_, scene, link->to, {id}));
    }
    if (group_.rest != HolderGroup::Rest::Nothing || traces.empty()) {
      const Cut applied = group_.rest == HolderGroup::Rest::Nothing ? Cut() : cut_;
      traces.push_back(trace_to(study_, study_.scene_without(around_sample_, applied), sample, {}));
    }
    return traces;
  }

  std::vector<Fix> fixes() {
    if (group_.culprits.empty()) return {};
    std::vector<Fix> fixes{make_fix(group_.culprits)};
    if (group_.rest != HolderGroup::Rest::Nothing) return fixes;
    const Scene scene = study_.scene_without(region_, {});
    std::vector<Culprit> choices = Blame(study_, scene).choices(sample_);
    std::ranges::stable_sort(choices, {}, [](const Culprit& choice) {
      return is_known_shape(choice.reason) ? Reason::KeyedDict : choice.reason;
    });
    choices.resize(std::min(choices.size(), kMostTried));
    const Reason first = group_.culprits.front().reason;
    for (Culprit choice : choices) {
      // The variable that names a container is no other fix than emptying it.
      const bool is_same = std::ranges::any_of(cut_, [&](EdgeClassId id) {
        return id == choice.edges || study_.classes()[id].parent == choice.edges;
      });
      const bool is_needless = choice.reason == Reason::Owner && first != Reason::Owner;
      if (is_same || is_needless || !releases(study_, region_, group_, Cut{choice.edges})) continue;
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
    return std::ranges::find_if(region_.links,
                                [&](const Link& link) { return is_in(study_, link, id); })
        ->edge;
  }

  Fix make_fix(std::span<const Culprit> culprits) {
    Fix fix;
    for (const auto& [id, reason] : culprits) {
      fix.edges.push_back({study_.classes()[id], reason, study_.evidence(id), sample_edge(id)});
    }
    const Outcome outcome = study_.outcome_of(cut_of(culprits));
    fix.needs_collection = !outcome.after_collection.empty();
    fix.frees_bytes = buffer_bytes(study_.snapshot(), outcome.at_once) +
                      buffer_bytes(study_.snapshot(), outcome.after_collection);
    return fix;
  }

  Study& study_;
  const HolderGroup& group_;
  Region region_;
  Cut cut_;
  uint32_t sample_;
  Region around_sample_;
};

}  // namespace

std::string_view to_string(Kind kind) {
  constexpr auto kNames = std::to_array<std::string_view>({"cycle", "uncollectable", "retained"});
  return kNames[raw(kind)];
}

std::string_view to_string(Verdict verdict) {
  constexpr auto kNames = std::to_array<std::string_view>({"leak", "suspect", "held"});
  return kNames[raw(verdict)];
}

Kind kind_of(Life life) {
  if (life == Life::Reachable) return Kind::Retained;
  return life == Life::Uncollectable ? Kind::Uncollectable : Kind::Cycle;
}

std::vector<Location> Fix::sites() const {
  // Each edge's likeliest line comes before any edge's second.
  std::vector<Location> all;
  for (size_t rank = 0, added = 1; added != 0; ++rank) {
    added = 0;
    for (const FixEdge& edge : edges) {
      if (rank >= edge.evidence.sites.size()) continue;
      ++added;
      if (std::ranges::find(all, edge.evidence.sites[rank]) == all.end())
        all.push_back(edge.evidence.sites[rank]);
    }
  }
  return all;
}

Finding measure(Study& study, const HolderGroup& group) {
  const Region region = study.region_of(group.targets);
  const Scene scene = study.scene_without(region, {});
  Finding finding{.signature = signature_of(study, group, scene),
                  .kind = kind_of(group.life),
                  .rest = group.rest,
                  .instances = group.targets.size(),
                  .bytes = buffer_bytes(study.snapshot(), group.targets),
                  .devices = bytes_by_device(study.snapshot(), group.targets),
                  .targets = group.targets};
  if (group.life != Life::Reachable) {
    finding.verdict = Verdict::Leak;
    finding.instances = std::ranges::count_if(scene.tree.cycles, &Cycle::is_outermost);
  } else if (!group.culprits.empty()) {
    finding.instances = count_held(study, region, group.culprits.front().edges);
    const bool all_suspect = std::ranges::all_of(
        group.culprits, [&](const Culprit& c) { return is_suspect(study, region, c); });
    if (all_suspect || is_held_by_many_threads(study.snapshot(), group, scene))
      finding.verdict = Verdict::Suspect;
  }
  return finding;
}

void explain(Study& study, const HolderGroup& group, Finding& finding) {
  Explainer explainer(study, group);
  finding.fixes = explainer.fixes();
  finding.traces = explainer.traces();
}

}  // namespace unpin
