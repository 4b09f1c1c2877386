#include "analysis/diagnosis/former_names.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_split.h>

#include <set>

#include "analysis/diagnosis/signature.h"

namespace unpin {
namespace {

/// A cycle used to be broken at a name such as `parent_node`.
bool has_a_backward_word(std::string_view name) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::AsciiStrToLower(std::string(name)), '_');
  return std::ranges::find_first_of(words, kBackwardNames) != words.end();
}

}  // namespace

void add_former_names(RetentionGraph& retention, const HolderGroup& group,
                      const Simulation& simulation, Finding& finding) {
  const auto add_signature = [&](const HolderGroup& as) {
    std::string signature = signature_with_addresses(retention, as, simulation);
    if (signature != finding.signature) finding.former_signatures.push_back(std::move(signature));
  };
  add_signature(group);
  std::vector<std::string> labels;
  bool has_named_field = false;
  for (const Culprit& culprit : group.culprits) {
    const EdgeClass& edges = retention.classes()[culprit.edges];
    has_named_field |= !edges.former_label.empty();
    labels.push_back(edges.former_label.empty() ? edges.label : edges.former_label);
  }
  if (has_named_field) finding.former_fixes.push_back(std::move(labels));
  if (!is_dead_cycle(finding.kind) || group.culprits.size() != 1) return;
  std::set<EdgeClassId> on_cycles;
  for (const Cycle& cycle : simulation.tree.cycles) {
    for (const Arc& arc : cycle.arcs)
      on_cycles.insert(simulation.region.links[arc.link].edge_class);
  }
  if (!on_cycles.erase(group.culprits.front().edges)) return;
  on_cycles.erase(EdgeClassId::None);
  for (const EdgeClassId id : on_cycles) {
    const EdgeClass& edges = retention.classes()[id];
    if (!edges.cuttable || !has_a_backward_word(retention.snapshot().strings[edges.name])) continue;
    HolderGroup former = group;
    former.culprits.front().edges = id;
    add_signature(former);
    finding.former_fixes.push_back({edges.label});
  }
}

void add_names_through_shell(RetentionGraph& retention, const LeakOptions& options,
                             std::vector<Finding>& findings) {
  const Snapshot& snapshot = retention.snapshot();
  const auto is_shells = [&](const EdgeClass& edges) {
    return is_shells_name(snapshot, edges.kind, edges.name);
  };
  if (!snapshot.process.packages.contains("IPython") ||
      std::ranges::none_of(retention.classes().all().values(), is_shells))
    return;
  absl::flat_hash_map<NodeId, Finding*> finding_of;
  for (Finding& finding : findings) {
    for (const NodeId target : finding.targets) finding_of.emplace(target, &finding);
  }
  RetentionGraph plain(snapshot, retention.progress(), {}, ShellNames::Ordinary);
  for (const Finding& former : find_leaks(plain, options).findings) {
    std::set<Finding*> heirs;
    for (const NodeId target : former.targets) {
      if (const auto heir = finding_of.find(target); heir != finding_of.end())
        heirs.insert(heir->second);
    }
    for (Finding* heir : heirs) {
      if (heir->signature == former.signature) continue;
      heir->former_signatures.push_back(former.signature);
      if (!former.fixes.empty()) heir->former_fixes.push_back(former.fixes.front().labels());
    }
  }
}

}  // namespace unpin
