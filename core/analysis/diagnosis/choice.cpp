#include "analysis/diagnosis/choice.h"

#include <algorithm>

#include "analysis/diagnosis/explanation.h"
#include "analysis/diagnosis/ranker.h"
#include "analysis/diagnosis/signature.h"
#include "analysis/diagnosis/sites.h"

namespace unpin {
namespace {

HolderGroup group_for(const RetentionGraph& retention, const Finding& finding,
                      std::vector<Culprit> culprits) {
  return {std::move(culprits), finding.targets, retention.life(finding.targets.front()),
          finding.rest};
}

/// Moves the targets that the group's cut leaves alive to a finding for their owner.
std::optional<Finding> split_off_owned(RetentionGraph& retention, const Region& region,
                                       HolderGroup& group, Finding& finding) {
  const Liveness liveness = retention.liveness_after(region, cut_of(group.culprits));
  const auto is_kept = [&](NodeId node) {
    return !is_released(group.life, liveness.life[region.index_of(node)]);
  };
  if (group.rest != HolderGroup::Rest::Nothing || std::ranges::none_of(group.targets, is_kept))
    return std::nullopt;
  HolderGroup owned = group_for(retention, finding, {});
  for (const FixEdge& edge : finding.fixes.front().edges)
    owned.culprits.push_back({edge.id, edge.reason, edge.evidence});
  std::erase_if(owned.targets, std::not_fn(is_kept));
  std::erase_if(group.targets, is_kept);
  finding.targets = group.targets;
  finding.bytes = buffer_bytes(retention.snapshot(), group.targets);
  finding.devices = bytes_by_device(retention.snapshot(), group.targets);
  finding.native_bytes -=
      std::min(finding.native_bytes, native_bytes(retention.snapshot(), owned.targets));
  Finding rest = explain(retention, owned, retention.region_of(owned.targets));
  rest.former_signatures.push_back(finding.signature);
  rest.signature = signature_of("beside " + finding.signature);
  rest.growth = Growth{.peak_bytes = rest.bytes,
                       .history = std::vector(finding.growth->history.size(), rest.bytes)};
  return rest.bytes == 0 ? std::nullopt : std::optional(std::move(rest));
}

/// A container that is filled first and stored afterwards is known by the later statement.
void add_store_of_container(Suspects& suspects, FixEdge& edge) {
  if (!edge.edges.is_entries() || edge.edges.parent == EdgeClassId::None) return;
  const std::optional<Observation>& outer = suspects.observation(edge.edges.parent);
  if (!edge.observation) {
    // No instruction stores the entries of a literal.
    if (edge.edges.holder_shape != Shape::Cache && !edge.edges.native) edge.observation = outer;
    return;
  }
  std::vector<Location>& sites = edge.observation->sites;
  if (outer && outer->order > edge.observation->order && !edge.observation->is_users &&
      std::ranges::count(sites, outer->statement) == 0)
    sites.insert(sites.begin() + 1, outer->statement);
}

/// A finding that the census made has one fix, and only its sites are in question.
void locate_container(RetentionGraph& retention, FixEdge& edge) {
  const NodeId container = retention.snapshot().holder(edge.sample);
  if (edge.edges.is_entries()) edge.observation = observe_entries(retention, edge.edges, container);
  locate(retention, edge);
}

}  // namespace

std::optional<Finding> choose_fixes(RetentionGraph& retention, const Hindsight* hindsight,
                                    Finding& finding) {
  constexpr size_t kMostFixes = 3;
  if (finding.kind == Kind::Refcount || finding.targets.empty()) return std::nullopt;
  if (const FixEdge* edge = finding.first_edge();
      edge != nullptr && edge->id == EdgeClassId::None) {
    locate_container(retention, finding.fixes.front().edges.front());
    return std::nullopt;
  }
  const Region region = retention.region_of(finding.targets);
  const Simulation simulation = retention.simulate_cut(region, {});
  Suspects suspects(retention, finding, simulation, hindsight);
  std::vector<Proposal> proposals = propose_fixes(suspects);
  rank_proposals(suspects, proposals);
  proposals.resize(std::min(proposals.size(), kMostFixes));

  HolderGroup group = group_for(retention, finding, {});
  std::optional<Finding> owned;
  if (!proposals.empty()) {
    group.culprits = proposals.front().all();
    if (finding.fixes.empty() || !proposals.front().is_first_choice)
      group.rest = HolderGroup::Rest::Nothing;
    if (suspects.steps_of_growth() != 0 && !finding.fixes.empty())
      owned = split_off_owned(retention, region, group, finding);
  }
  // A trace should show something that has leaked, and not what the program began with.
  std::vector<NodeId> shown;
  std::ranges::set_intersection(group.targets, suspects.leaked(), std::back_inserter(shown));
  if (!shown.empty()) group.targets = std::move(shown);
  Explainer explainer(retention, group, simulation);
  std::vector<Fix> fixes;
  for (const Proposal& proposal : proposals) {
    Fix& fix = fixes.emplace_back(explainer.make_fix(proposal.all()));
    const auto replaced = fix.edges.begin() + std::ssize(proposal.culprits);
    fix.replaced.assign(replaced, fix.edges.end());
    fix.edges.erase(replaced, fix.edges.end());
    for (FixEdge& edge : fix.edges) {
      edge.observation = suspects.observation(edge.id);
      add_store_of_container(suspects, edge);
      locate(retention, edge);
    }
  }
  const auto labels_of = [](const std::vector<Fix>& all) {
    return all.empty() ? std::vector<std::string>() : all.front().labels();
  };
  if (labels_of(fixes) != labels_of(finding.fixes)) {
    if (!finding.fixes.empty()) finding.former_fixes.push_back(labels_of(finding.fixes));
    finding.rest = group.rest;
    finding.traces = explainer.traces(proposals.empty() ? 0 : proposals.front().culprits.size());
    if (finding.kind == Kind::Retained && !fixes.empty() &&
        finding.bytes + finding.native_bytes != 0)
      finding.instances = count_held(retention, region, group.culprits.front().edges);
  }
  finding.fixes = std::move(fixes);
  return owned;
}

}  // namespace unpin
