#include "analysis/growth/growing_objects.h"

#include <fmt/format.h>

#include "analysis/diagnosis/explanation.h"
#include "analysis/diagnosis/inspector.h"
#include "analysis/diagnosis/libraries/library.h"
#include "analysis/diagnosis/signature.h"
#include "analysis/growth/new_names.h"

namespace unpin {
namespace {

constexpr size_t kMostPlaces = 200, kMostSamples = 64;

std::vector<EdgeId> entries_of(const Snapshot& snapshot, NodeId container) {
  std::vector<EdgeId> entries;
  for (const EdgeId edge : snapshot.edges(container)) {
    if (snapshot.holds(edge) && is_entry(snapshot.label(edge).kind)) entries.push_back(edge);
  }
  return entries;
}

class PlaceFinder {
 public:
  PlaceFinder(const Series& series, uint64_t min_bytes)
      : min_bytes_(min_bytes),
        snapshot_(series.last()),
        census_(series.census()),
        history_(series.by_place()),
        grower_of_(census_.places().size(), kNone) {}

  std::vector<GrowingPlace> run() && {
    for (const PlaceId id : census_.places().ids()) {
      if (history_.has_changed(census_.places()[id].key)) weigh(id);
    }
    for (const Buffer& buffer : snapshot_.buffers) {
      const PlaceId place = census_.place_of(buffer.node);
      if (place != PlaceId::None && grower_of_[place] != kNone)
        growers_[grower_of_[place]].buffers.push_back(buffer.node);
    }
    // What has paused is worth a finding only if it is large, and its buffers have one already.
    for (GrowingPlace& grower : growers_) {
      if (grower.growth.has_paused &&
          (grower.tally.object_bytes < min_bytes_ || !grower.buffers.empty()))
        grower.head = PlaceId::None;
    }
    for (uint32_t& index : grower_of_.values()) {
      if (index != kNone && growers_[index].head == PlaceId::None) index = kNone;
    }
    std::erase_if(growers_,
                  [](const GrowingPlace& grower) { return grower.head == PlaceId::None; });
    std::ranges::stable_sort(growers_, std::greater(), [](const GrowingPlace& place) {
      return place.growth.all_bytes() + place.growth.entries;
    });
    growers_.resize(std::min(growers_.size(), kMostPlaces), {PlaceId::None});
    find_samples();
    return std::move(growers_);
  }

 private:
  void weigh(PlaceId id) {
    const Place& place = census_.places()[id];
    const auto course = [&](uint64_t Tally::* amount) {
      return judge(history_.points(place.key, amount));
    };
    const TrendFit items = course(&Tally::items);
    const TrendFit entries = course(&Tally::entries);
    const TrendFit size = course(&Tally::object_bytes);
    const uint32_t above = place.parent == PlaceId::None ? kNone : grower_of_[place.parent];
    const bool is_under_a_pause = above != kNone && growers_[above].growth.has_paused;
    const bool has_paused = entries.has_paused && !snapshot_.has(place.sample, NodeFlag::Bounded);
    const bool fills = (is_leak(entries.trend) || has_paused) && place.tally.entries != 0;
    const bool multiplies = is_leak(items.trend) || (items.has_paused && is_under_a_pause);
    const TrendFit text = course(&Tally::text_bytes);
    const bool swells = !is_leak(entries.trend) && is_leak(text.trend);
    if (!multiplies && !fills && !swells) return;

    uint32_t& index = grower_of_[id];
    if (multiplies && is_under_a_pause == items.has_paused) index = above;
    if (index != kNone && growers_[index].head == place.parent && is_namespace(place.parent))
      growers_[index].under_new_names = id;
    if (index == kNone) {
      const TrendFit& reason = multiplies ? items : (swells ? text : entries);
      index = growers_.size();
      growers_.push_back({.head = id,
                          .container = multiplies || swells ? NodeId::None : place.sample,
                          .growth = {.trend = reason.trend,
                                     .entries = multiplies ? 0 : entries.per_step,
                                     .steps_without_release = reason.steps_without_release,
                                     .has_paused = reason.has_paused}});
    }
    GrowingPlace& grower = growers_[index];
    grower.tally += place.tally;
    grower.growth.bytes += course(&Tally::bytes).per_step;
    grower.growth.objects += course(&Tally::objects).per_step;
    grower.growth.native_bytes += course(&Tally::native_bytes).per_step;
    grower.growth.object_bytes += size.per_step;
  }

  bool is_namespace(PlaceId id) const {
    const NodeId sample = census_.places()[id].sample;
    return snapshot_.shape(sample) == Shape::Dict && snapshot_.has(sample, NodeFlag::Folded);
  }

  void find_samples() {
    absl::flat_hash_map<PlaceId, GrowingPlace*> by_head;
    absl::flat_hash_map<PlaceId, size_t> fullest;
    for (GrowingPlace& grower : growers_) {
      by_head[grower.head] = &grower;
      if (grower.under_new_names != PlaceId::None) by_head[grower.under_new_names] = &grower;
    }
    for (const NodeId node : snapshot_.nodes()) {
      const auto entry = by_head.find(census_.place_of(node));
      if (entry == by_head.end()) continue;
      GrowingPlace& grower = *entry->second;
      if (entry->first != grower.head) {
        if (grower.named_samples.size() < kMostSamples) grower.named_samples.push_back(node);
      } else if (grower.container == NodeId::None) {
        if (grower.samples.size() < kMostSamples) grower.samples.push_back(node);
      } else if (const size_t count = entries_of(snapshot_, node).size();
                 count > fullest[grower.head]) {
        fullest[grower.head] = count;
        grower.container = node;
      }
    }
    for (GrowingPlace& grower : growers_) {
      if (grower.container != NodeId::None) sample_entries(grower);
    }
  }

  /// A container may have old entries of other kinds beside those that keep coming.
  void sample_entries(GrowingPlace& grower) const {
    std::vector<EdgeId> entries = entries_of(snapshot_, grower.container);
    const auto stands_still = [&](EdgeId edge) {
      const PlaceId place = census_.place_of(snapshot_.target[edge]);
      return place == PlaceId::None || grower_of_[place] != grower_of_[grower.head];
    };
    if (!std::ranges::all_of(entries, stands_still)) std::erase_if(entries, stands_still);
    grower.entry = entries.back();
    for (const EdgeId edge : std::span(entries).last(std::min(entries.size(), kMostSamples))) {
      if (!snapshot_.has(snapshot_.target[edge], NodeFlag::Root))
        grower.samples.push_back(snapshot_.target[edge]);
    }
    std::ranges::sort(grower.samples);
    grower.samples.erase(std::ranges::unique(grower.samples).begin(), grower.samples.end());
  }

  uint64_t min_bytes_;
  const Snapshot& snapshot_;
  const Census& census_;
  const History& history_;
  Column<PlaceId, uint32_t> grower_of_;
  std::vector<GrowingPlace> growers_;
};

std::optional<HolderGroup> largest_group(RetentionGraph& retention, std::vector<NodeId> nodes) {
  std::erase_if(nodes, [&](NodeId node) { return retention.snapshot().has(node, NodeFlag::Root); });
  std::vector<HolderGroup> groups = group_by_holders(retention, nodes);
  if (groups.empty()) return std::nullopt;
  return std::move(*std::ranges::max_element(groups, {}, [&](const HolderGroup& group) {
    const bool are_objects = !is_plain_value(retention.snapshot().shape(group.targets.front()));
    const bool has_shape =
        !group.culprits.empty() && group.culprits.front().reason->is_known_shape();
    return std::tuple(are_objects, group.targets.size(), has_shape);
  }));
}

/// A weak container grows because something else keeps its entries, and that is the finding.
bool is_weak(const Snapshot& snapshot, const GrowingPlace& place) {
  return snapshot.has(place.container, NodeFlag::Folded) &&
         libraries::ask(&Library::is_weak_container, snapshot, snapshot.unfolded(place.container));
}

/// What fills a container may be shared or immortal, and then no cut frees it: the fault is still
/// the container's.
Finding blame_container(RetentionGraph& retention, NodeId container, EdgeId edge, Trace trace) {
  const Snapshot& snapshot = retention.snapshot();
  const NodeId entry = snapshot.target[edge];
  auto [edges, source] = retention.entries_of(container);
  const Culprit culprit{
      .reason = &reasons::kEntries,
      .evidence = {{&reasons::kEntries, path_weight::kGrows, "It gained entries over the steps."}}};
  FixEdge cut = fix_edge(retention, std::move(edges), std::move(source), culprit, edge);
  trace.path.push_back({trace.end(), snapshot.shown(entry), edge, 1, 0, true});
  const std::string names = "grows " + cut.edges.identity;
  std::vector<std::vector<std::string>> former_fixes;
  if (!cut.edges.former_label.empty()) former_fixes.push_back({cut.edges.former_label});
  return {.signature = signature_of(names),
          .rest = HolderGroup::Rest::Nothing,
          .targets = {entry},
          .fixes = {{.edges = {std::move(cut)}}},
          .traces = {std::move(trace)},
          .former_signatures = {signature_with_addresses(names)},
          .former_fixes = std::move(former_fixes)};
}

}  // namespace

std::vector<GrowingPlace> find_growing_places(const Series& series, uint64_t min_bytes) {
  return PlaceFinder(series, min_bytes).run();
}

std::optional<Finding> explain(RetentionGraph& retention, const GrowingPlace& place) {
  const auto trace = [&](NodeId node) {
    return trace_to(retention, retention.as_captured(),
                    retention.as_captured().region.index_of(node), {});
  };
  const std::optional<HolderGroup> group = largest_group(retention, place.samples);
  const bool has_shape = group && group->rest == HolderGroup::Rest::Nothing &&
                         group->culprits.size() == 1 &&
                         group->culprits.front().reason->is_about_keys;
  Finding finding;
  if (place.container != NodeId::None && !has_shape) {
    if (is_weak(retention.snapshot(), place)) return std::nullopt;
    finding = blame_container(retention, place.container, place.entry, trace(place.container));
  } else if (group) {
    finding = explain(retention, *group, retention.region_of(group->targets));
  } else {
    const NodeId root = place.samples.front();
    finding = {
        .signature = signature_of(fmt::format(
            "roots {}", qualified_name(retention.snapshot(), retention.snapshot().class_of[root]))),
        .rest = HolderGroup::Rest::Fixed,
        .targets = place.samples,
        .traces = {trace(root)}};
  }
  if (std::optional<Finding> by_names = blame_new_names(retention, place.named_samples)) {
    by_names->former_signatures = {finding.signature};
    if (const FixEdge* edge = finding.first_edge()) by_names->former_fixes = {{edge->edges.label}};
    finding = std::move(*by_names);
  }
  finding.objects = place.tally.objects;
  finding.object_bytes = place.tally.object_bytes;
  finding.native_bytes = place.tally.native_bytes;
  finding.growth = place.growth;
  return finding;
}

}  // namespace unpin
