#include "analysis/fixes/workaround.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/diagnosis/taken_counts.h"

namespace unpin {
namespace {

std::string_view package_to_blame(const Snapshot& snapshot, const FixEdge& edge) {
  if (edge.edit.kind == EditKind::CallLibrary || edge.edges.native || !edge.edges.traced.empty())
    return {};
  if (!edge.source.sites.empty() && (edge.observation || !edge.source.in_user_code)) {
    for (const Location& site : edge.source.sites) {
      const std::string_view package = package_of_file(site.file);
      if (!package.empty() || edge.observation) return package;
    }
  }
  const bool is_of_a_class = edge.edges.top.holder != ClassId::None && !edge.source.in_user_code &&
                             edge.edges.holder_shape != Shape::Tensor;
  return is_of_a_class && snapshot.classes[edge.edges.top.holder].origin == Origin::Library
             ? package_of(snapshot, edge.edges.top.holder)
             : "";
}

std::string workaround_for(const Snapshot& snapshot, const Finding& finding) {
  if (finding.first_edge() == nullptr)
    return "Avoid that call, or make it in a process that you restart from time to time.";
  const FixEdge& edge = *finding.first_edge();
  const Edit& edit = edge.edit;
  const auto own = std::ranges::find_if(finding.fixes, [](const Fix& fix) {
    return std::ranges::all_of(fix.edges, [](const FixEdge& each) {
      return each.source.in_user_code && !each.reason->is_ordinary();
    });
  });
  if (own != finding.fixes.end())
    return fmt::format("Make fix {}, which is in your code.", own - finding.fixes.begin() + 1);
  if (finding.kind == Kind::Cycle) return "Call gc.collect() once you are done with the objects.";
  if (edit.kind == EditKind::Detach || edit.kind == EditKind::WriteWithoutGraph)
    return "Pass it detached tensors, or call it under torch.no_grad() if no gradient is needed.";
  if (edge.edges.holder_shape == Shape::Cache && edge.edges.scope != ScopeId::None) {
    return fmt::format("Call cache_clear() on the cache of {} from time to time.",
                       without_locals(scope_name(snapshot, edge.edges.scope)));
  }
  if (edge.edges.is_entries())
    return fmt::format("Remove the entries of {} yourself once you are done with them.",
                       edit.container);
  if (edge.edges.kind == LabelKind::Attribute || edge.edges.kind == LabelKind::Global)
    return fmt::format("Set {} to None yourself once you are done with it.", edit.reference);
  return "Do that work in a process that you restart from time to time.";
}

}  // namespace

std::optional<LibraryFault> fault_in_library(const Snapshot& snapshot, const Finding& finding) {
  const bool has_taker = finding.origin && finding.lost_references != 0;
  if (finding.verdict != Verdict::Leak || (finding.first_edge() == nullptr && !has_taker))
    return std::nullopt;
  const std::string package(has_taker ? package_of_origin(*finding.origin)
                                      : package_to_blame(snapshot, *finding.first_edge()));
  if (package.empty()) return std::nullopt;
  const auto version = snapshot.process.packages.find(package);
  return LibraryFault{package, version == snapshot.process.packages.end() ? "" : version->second,
                      workaround_for(snapshot, finding)};
}

}  // namespace unpin
