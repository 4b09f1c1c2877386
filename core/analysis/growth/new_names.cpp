#include "analysis/growth/new_names.h"

#include <fmt/format.h>

#include <map>

#include "analysis/diagnosis/explanation.h"
#include "analysis/diagnosis/inspector.h"
#include "analysis/diagnosis/signature.h"
#include "analysis/retention/generated_names.h"

namespace unpin {
namespace {

constexpr Reason kNewNames = known_shape("new names", EditKind::DeleteNames);

/// The largest set of variables that hold `values` and differ only in their digits, the oldest
/// first.
std::vector<const Link*> largest_family(const RetentionGraph& retention,
                                        std::span<const NodeId> values) {
  const Region& region = retention.as_captured().region;
  std::map<std::string, std::vector<const Link*>> families;
  for (const NodeId value : values) {
    for (const uint32_t index : region.in[region.index_of(value)]) {
      const Link& link = region.links[index];
      if (link.edge_class == EdgeClassId::None) continue;
      const EdgeClass& edges = retention.classes()[link.edge_class];
      if (edges.kind == LabelKind::Global || edges.kind == LabelKind::Attribute)
        families[without_digits(edges.identity)].push_back(&link);
    }
  }
  std::vector<const Link*> largest;
  for (auto& [name, links] : families) {
    if (links.size() > largest.size()) largest = std::move(links);
  }
  std::ranges::sort(largest, {}, [&](const Link* link) {
    const std::string& label = retention.classes()[link->edge_class].label;
    return std::pair(label.size(), std::string_view(label));
  });
  return largest;
}

}  // namespace

std::optional<Finding> blame_new_names(RetentionGraph& retention, std::span<const NodeId> values) {
  const std::vector<const Link*> family = largest_family(retention, values);
  if (family.size() < 2 || family[0]->edge_class == family[1]->edge_class) return std::nullopt;
  const Snapshot& snapshot = retention.snapshot();
  const Link& first = *family[0];
  EdgeClass edges = retention.classes()[first.edge_class];
  const std::string identity = without_digits(edges.identity);
  edges.numbered = true;
  edges.label = edges.noun =
      fmt::format("{}, {}, …", edges.label, snapshot.strings[snapshot.label(family[1]->edge).name]);

  Cut cut;
  for (const EdgeClassId id : retention.classes().all().ids()) {
    if (without_digits(retention.classes()[id].identity) == identity) cut.push_back(id);
  }
  const Outcome outcome = retention.outcome_of(cut);
  const Culprit culprit{first.edge_class,
                        &kNewNames,
                        {{&kNewNames, path_weight::kGrows, "Each step makes another such name."}}};
  const Fix fix{.edges = {fix_edge(retention, std::move(edges),
                                   retention.source_facts(first.edge_class), culprit, first.edge)},
                .frees_bytes = buffer_bytes(snapshot, outcome.at_once) +
                               buffer_bytes(snapshot, outcome.after_collection),
                .needs_collection = !outcome.after_collection.empty()};
  return Finding{
      .signature = signature_of("names " + identity),
      .targets = {snapshot.target[first.edge]},
      .fixes = {fix},
      .traces = {trace_to(retention, retention.as_captured(), first.to, {first.edge_class})}};
}

}  // namespace unpin
