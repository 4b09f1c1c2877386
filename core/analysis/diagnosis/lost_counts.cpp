#include "analysis/diagnosis/lost_counts.h"

#include <fmt/format.h>

#include "analysis/diagnosis/signature.h"
#include "analysis/diagnosis/taken_counts.h"
#include "analysis/diagnosis/verdict.h"

namespace unpin {
namespace {

/// Importing an extension leaves a reference to these behind, and never does so again.
bool is_made_at_import(const Snapshot& snapshot, NodeId node) {
  const Shape shape = snapshot.shape(node);
  return shape == Shape::Class || shape == Shape::Module || shape == Shape::Code;
}

}  // namespace

LostCounts::LostCounts(const RetentionGraph& retention) : snapshot_(retention.snapshot()) {
  for (const NodeId node : snapshot_.nodes()) {
    if (snapshot_.has(node, NodeFlag::Lost))
      unclaimed_[node].references = retention.ownership().unexplained_owners(node);
  }
  const Simulation& simulation = retention.as_captured();
  for (uint32_t node = 0; node < simulation.region.size(); ++node) {
    if (simulation.liveness.life[node] != Life::Lost) continue;
    Weight& weight = unclaimed_[simulation.region.nodes[simulation.tree.start[node]]];
    ++weight.objects;
    weight.native_bytes += snapshot_.native_bytes(simulation.region.nodes[node]);
    weight.bytes += snapshot_.size[simulation.region.nodes[node]];
  }
}

void LostCounts::add(const Weight& weight, Finding& finding) {
  finding.lost_references += weight.references;
  finding.native_bytes += weight.native_bytes;
  finding.objects += weight.objects;
  finding.object_bytes += weight.bytes;
}

void LostCounts::claim(const Region& region, Finding& finding) {
  for (const NodeId node : region.nodes) {
    if (const auto entry = unclaimed_.extract(node)) add(entry.mapped(), finding);
  }
  name_taking_call(snapshot_, region.nodes, finding);
}

std::vector<Finding> LostCounts::remaining(uint64_t min_bytes) const {
  std::map<ClassId, Finding> by_class;
  for (const auto& [node, weight] : unclaimed_) {
    Finding& finding = by_class[snapshot_.class_of[node]];
    add(weight, finding);
    finding.targets.push_back(node);
  }
  std::vector<Finding> findings;
  for (auto& [type, finding] : by_class) {
    const NodeId sample = *std::ranges::max_element(finding.targets, {}, [&](NodeId node) {
      return std::pair(unclaimed_.at(node).bytes, unclaimed_.at(node).references);
    });
    const std::string names = fmt::format("refcount {}", qualified_name(snapshot_, type));
    finding.signature = signature_of(names);
    finding.former_signatures = {signature_with_addresses(names)};
    finding.instances = finding.targets.size();
    finding.kind = Kind::Refcount;
    finding.verdict = verdict_on(snapshot_, finding);
    finding.is_minor = finding.object_bytes + finding.native_bytes < min_bytes ||
                       is_made_at_import(snapshot_, sample);
    finding.traces = {{.from = Trace::From::NativeCode, .start = sample}};
    finding.fixes = {release_of(finding)};
    name_taking_call(snapshot_, finding.targets, finding);
    findings.push_back(std::move(finding));
  }
  return findings;
}

Fix release_of(const Finding& finding) {
  return {.frees_bytes = finding.bytes, .frees_native_bytes = finding.native_bytes};
}

}  // namespace unpin
