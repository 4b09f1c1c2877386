#include "analysis/growth/census.h"

#include <fmt/format.h>

#include "analysis/growth/place_walk.h"
#include "analysis/retention/describe.h"

namespace unpin {

/// The counter of a PlaceWalk that keeps a tally for each place.
class Census::Walk {
 public:
  using PlaceRef = PlaceId;
  static constexpr PlaceId kNoPlace = PlaceId::None;

  Walk(Census& census, const Snapshot& snapshot) : census_(census), snapshot_(snapshot) {
    // Code makes the places, not data. Room that is never written costs nothing.
    const size_t scopes = snapshot.scopes.size(), nodes = snapshot.node_count();
    reserve_in_huge_pages(census.places_.values(), std::min(nodes, 32 * scopes));
    census.by_key_.reserve(std::min(nodes, 4 * scopes));
  }

  void expect(const Arrival<PlaceId>& arrival) const { census_.by_key_.prefetch(key_at(arrival)); }

  PlaceId settle(const Arrival<PlaceId>& arrival) {
    const auto [step, parent, node, edge] = arrival;
    const uint64_t key = key_at(arrival);
    const auto [entry, is_new] = census_.by_key_.try_emplace(key);
    if (is_new) {
      const uint64_t trail = trail_of(parent, step), bit = uint64_t{1} << trail % 64;
      const uint64_t above = parent == PlaceId::None ? 0 : trails_above_[parent];
      entry->second = (above & bit) == 0 ? PlaceId::None : earlier_place(parent, trail);
      if (entry->second == PlaceId::None) {
        entry->second = census_.places_.add({key, step, trail, parent, node});
        census_.edge_into_.add(edge);
        trails_above_.add(above | bit);
      }
    }
    ++census_.places_[entry->second].tally.items;
    add_value(entry->second, node);
    return census_.place_of_[node] = entry->second;
  }

  void add_entries(PlaceId place, uint64_t count) { census_.places_[place].tally.entries += count; }

  void add_value(PlaceId place, NodeId node) {
    Tally& tally = census_.places_[place].tally;
    ++tally.objects;
    tally.object_bytes += snapshot_.size[node];
    tally.text_bytes += text_bytes_of(snapshot_, node);
  }

 private:
  static constexpr int kLongestLoop = 48;

  uint64_t key_at(const Arrival<PlaceId>& arrival) const {
    return extend_key(arrival.parent == PlaceId::None ? 0 : census_.places_[arrival.parent].key,
                      arrival.step);
  }

  uint64_t trail_of(PlaceId place, uint64_t step) const {
    for (int hops = 0; hops < 2 && place != PlaceId::None; ++hops) {
      step = extend_key(step, census_.places_[place].step);
      place = census_.places_[place].parent;
    }
    return step;
  }

  /// The links of a chain share one place, however long it gets. One step that recurs, such as
  /// into a dict, does not yet make a chain.
  PlaceId earlier_place(PlaceId place, uint64_t trail) const {
    for (int hops = 0; hops < kLongestLoop && place != PlaceId::None; ++hops) {
      const Place& earlier = census_.places_[place];
      if (earlier.trail == trail) return place;
      place = earlier.parent;
    }
    return PlaceId::None;
  }

  Census& census_;
  const Snapshot& snapshot_;
  Column<PlaceId, uint64_t> trails_above_;  // a bit for the trail of the place and of each above it
};

Census::Census(const Snapshot& snapshot, const Column<NodeId, Rooting>& rooting,
               Progress& progress) {
  fill_in_huge_pages(place_of_.values(), snapshot.node_count(), PlaceId::None);
  const PlaceNames names(snapshot);
  Walk counter(*this, snapshot);
  PlaceWalk(snapshot, names, counter, progress).run(rooting);
  for (const Buffer& buffer : snapshot.buffers) {
    if (place_of_[buffer.node] != PlaceId::None)
      places_[place_of_[buffer.node]].tally.bytes += buffer.bytes;
  }
  for (const NativePayload& payload : snapshot.payloads) {
    if (place_of_[payload.node] != PlaceId::None)
      places_[place_of_[payload.node]].tally.native_bytes += payload.bytes;
  }
}

std::vector<Census::Difference> Census::differences_from(const Census& earlier) const {
  std::vector<Difference> differences;
  std::vector<bool> is_still_there(earlier.places_.size());
  // Two censuses of one program list nearly the same places in nearly the same order.
  PlaceId next{};
  for (const PlaceId id : places_.ids()) {
    const Place& place = places_[id];
    PlaceId same = next;
    if (!earlier.places_.contains(same) || earlier.places_[same].key != place.key) {
      const auto entry = earlier.by_key_.find(place.key);
      if (entry == earlier.by_key_.end() || earlier.places_[entry->second].key != place.key) {
        differences.push_back({place.key, id, {}});
        continue;
      }
      same = entry->second;
    }
    next = PlaceId{raw(same) + 1};
    is_still_there[raw(same)] = true;
    if (earlier.places_[same].tally != place.tally)
      differences.push_back({place.key, id, earlier.places_[same].tally});
  }
  for (const PlaceId id : earlier.places_.ids()) {
    if (!is_still_there[raw(id)])
      differences.push_back({earlier.places_[id].key, PlaceId::None, earlier.places_[id].tally});
  }
  return differences;
}

std::string Census::name_of(const Snapshot& snapshot, PlaceId place) const {
  std::string below;
  for (; places_[place].parent != PlaceId::None; place = places_[place].parent) {
    const EdgeId edge = edge_into_[place];
    const LabelKind kind = snapshot.label(edge).kind;
    if (kind == LabelKind::Through) continue;
    const bool is_variable = kind == LabelKind::Local || kind == LabelKind::Capture ||
                             kind == LabelKind::Default || kind == LabelKind::ContextValue;
    below.insert(0,
                 is_entry(kind) ? "[*]" : (is_variable ? " " : "") + describe_edge(snapshot, edge));
    const NodeId holder = snapshot.unfolded(snapshot.holder(edge));
    if (is_entry(kind) || !is_self_named(snapshot, holder)) continue;
    const ClassId defined = snapshot.defined_class(holder);
    if (defined != ClassId::None)
      return std::string(snapshot.strings[snapshot.classes[defined].name]) + below;
    const std::string_view scope = without_locals(scope_name(snapshot, snapshot.scope(holder)));
    return fmt::format("{}{}{}", scope.empty() ? class_name(snapshot, holder) : scope,
                       kind == LabelKind::Local ? "()" : "", below);
  }
  return std::string(class_name(snapshot, places_[place].sample)) + below;
}

}  // namespace unpin
