#include "analysis/diagnosis/explanation.h"

#include "analysis/diagnosis/former_names.h"
#include "analysis/diagnosis/holder_paths.h"
#include "analysis/diagnosis/libraries/library.h"
#include "analysis/diagnosis/lost_counts.h"
#include "analysis/diagnosis/signature.h"
#include "analysis/diagnosis/suspicion.h"
#include "analysis/diagnosis/verdict.h"
#include "analysis/diagnosis/working_memory.h"

namespace unpin {
namespace {

constexpr size_t kMostFixes = 3;
constexpr size_t kMostFixesTried = 12;

/// The target that the traces show.
NodeId largest_target(const Snapshot& snapshot, const HolderGroup& group) {
  // The deepest part of an autograd graph shows how long the graph has become.
  const bool is_graph = !group.culprits.empty() && group.culprits.front().is(reasons::kStoredGraph);
  return *std::ranges::max_element(group.targets, {}, [&](NodeId node) {
    const Buffer* buffer = snapshot.buffer(node);
    return std::pair(buffer == nullptr ? 0 : buffer->bytes, is_graph ? discovery_order(node) : 0);
  });
}

bool shows_a_cut(const Trace& trace) {
  return std::ranges::any_of(trace.cycle, &Hop::is_cut) ||
         std::ranges::any_of(trace.path, &Hop::is_cut);
}

void add_suspicions_of_libraries(RetentionGraph& retention, Finding& finding) {
  if (finding.kind != Kind::Retained || finding.fixes.empty()) return;
  for (FixEdge& edge : finding.fixes.front().edges) {
    std::optional<Evidence> evidence =
        libraries::ask(&Library::suspect_edge, retention, finding, edge);
    if (!evidence) continue;
    finding.looks_like_a_leak = true;
    if (evidence->reason != nullptr) edge.reason = evidence->reason;
    edge.evidence = {std::move(*evidence)};
  }
}

}  // namespace

Explainer::Explainer(RetentionGraph& retention, const HolderGroup& group,
                     const Simulation& simulation)
    : retention_(retention),
      group_(group),
      simulation_(simulation),
      region_(simulation.region),
      cut_(cut_of(group.culprits)),
      sample_(region_.index_of(largest_target(retention.snapshot(), group))),
      around_sample_(retention.region_of(std::span(&region_.nodes[sample_], 1))) {}

std::vector<Trace> Explainer::traces(size_t shown) {
  std::vector<Trace> traces;
  const uint32_t sample = around_sample_.index_of(region_.nodes[sample_]);
  // With the other culprits cut, the way that is left goes through this one.
  for (const EdgeClassId id : std::span(cut_).first(std::min(shown, cut_.size()))) {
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

std::vector<Fix> Explainer::fixes() {
  if (group_.culprits.empty()) return {};
  std::vector<Fix> fixes{make_fix(group_.culprits)};
  if (group_.rest != HolderGroup::Rest::Nothing) return fixes;
  std::vector<Culprit> choices = HolderPaths(retention_, simulation_).all_cuts(sample_);
  choices.resize(std::min(choices.size(), kMostFixesTried));
  const Culprit& first = group_.culprits.front();
  for (Culprit& choice : choices) {
    // Dropping the variable that holds a container is the same fix as emptying the container.
    const bool is_same = std::ranges::any_of(cut_, [&](EdgeClassId id) {
      return id == choice.edges || retention_.classes()[id].parent == choice.edges;
    });
    const bool is_needless = choice.is(reasons::kOwner) && !first.is(reasons::kOwner);
    if (is_same || is_needless || !releases(retention_, region_, group_, Cut{choice.edges}))
      continue;
    // The first fix took the back-pointer, so this edge owns its target and must not be weak.
    if (choice.is(reasons::kBackPointer) && !first.is(reasons::kCapture))
      choice.reason = &reasons::kCycleEdge;
    fixes.push_back(make_fix(std::span(&choice, 1)));
    if (fixes.size() == kMostFixes || choice.is(reasons::kOwnData)) break;
  }
  return fixes;
}

EdgeId Explainer::sample_edge(EdgeClassId id) const {
  for (const Region* region : {&around_sample_, &region_}) {
    const auto own = std::ranges::find_if(region->links, [&](const Link& link) {
      return link.edge_class == id || link.finer_class == id;
    });
    if (own != region->links.end()) return own->edge;
  }
  return std::ranges::find_if(
             region_.links, [&](const Link& link) { return retention_.classes().is_in(link, id); })
      ->edge;
}

Fix Explainer::make_fix(std::span<const Culprit> culprits) {
  Fix fix;
  for (const Culprit& culprit : culprits) {
    const EdgeClassId id = culprit.edges;
    fix.edges.push_back(fix_edge(retention_, retention_.classes()[id], retention_.source_facts(id),
                                 culprit, sample_edge(id)));
    fix.edges.back().id = id;
  }
  const Outcome outcome = retention_.outcome_of(cut_of(culprits));
  fix.frees_native_bytes = outcome.native_bytes;
  fix.needs_collection = !outcome.after_collection.empty();
  fix.frees_bytes = buffer_bytes(retention_.snapshot(), outcome.at_once) +
                    buffer_bytes(retention_.snapshot(), outcome.after_collection);
  return fix;
}

FixEdge fix_edge(const RetentionGraph& retention, EdgeClass edges, SourceFacts source,
                 const Culprit& culprit, EdgeId sample) {
  // No bytecode stores a reference that C code makes, so its site is the call of that code.
  const std::string_view call =
      libraries::ask(&Library::storing_call, retention.snapshot(), edges, source);
  if (!call.empty()) {
    if (std::vector<Location> calls = retention.sources().calls_of(call); !calls.empty())
      source.sites = std::move(calls);
  }
  std::vector<std::string> containers = retention.classes().containers_of(edges);
  return {std::move(edges),  culprit.reason, culprit.evidence,
          std::move(source), sample,         std::move(containers)};
}

Finding explain(RetentionGraph& retention, const HolderGroup& group, const Region& region) {
  const Snapshot& snapshot = retention.snapshot();
  const Simulation simulation = retention.simulate_cut(region, {});
  Finding finding{.signature = signature_of(retention, group, simulation),
                  .kind = kind_of(group.life),
                  .rest = group.rest,
                  .instances = group.targets.size(),
                  .bytes = buffer_bytes(snapshot, group.targets),
                  .devices = bytes_by_device(snapshot, group.targets),
                  .targets = group.targets};
  if (group.life == Life::Lost) {
    finding.rest = HolderGroup::Rest::Nothing;
    finding.instances = std::ranges::count(region.rooting, Rooting::Lost);
  } else if (group.life != Life::Reachable) {
    finding.instances = std::ranges::count_if(simulation.tree.cycles, &Cycle::is_outermost);
  } else if (!group.culprits.empty()) {
    // One entry of a compiler's caches is in several of them, in many pieces.
    if (!group.culprits.front().is(reasons::kCompilerCache))
      finding.instances = count_held(retention, region, group.culprits.front().edges);
    finding.looks_like_a_leak = looks_like_a_leak(retention, group, simulation);
  }
  Explainer explainer(retention, group, simulation);
  finding.fixes = group.life == Life::Lost ? std::vector{release_of(finding)} : explainer.fixes();
  finding.traces = explainer.traces(group.culprits.size());
  for (const Culprit& culprit : group.culprits)
    finding.holders.push_back(retention.classes()[culprit.edges]);
  add_suspicions_of_libraries(retention, finding);
  finding.verdict = verdict_on(snapshot, finding);
  add_former_names(retention, group, simulation, finding);
  finding.is_working_memory =
      finding.verdict == Verdict::Held && looks_like_working_memory(snapshot, finding);
  return finding;
}

}  // namespace unpin
