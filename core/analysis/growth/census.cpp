#include "analysis/growth/census.h"

#include <fmt/format.h>
#include <xxhash.h>

#include <array>

#include "analysis/diagnosis/libraries/library.h"
#include "analysis/retention/describe.h"
#include "analysis/retention/generated_names.h"

namespace unpin {
namespace {

constexpr int kLongestLoop = 48;

uint64_t combine(uint64_t first, uint64_t second) {
  const std::array parts{first, second};
  return XXH3_64bits(parts.data(), sizeof parts);
}

/// Generated names, such as `__compiled_fn_12`, are one name.
uint64_t hash_name(std::string_view name) {
  const std::string letters = without_digits(without_addresses(name));
  return XXH3_64bits(letters.data(), letters.size());
}

}  // namespace

class Census::Walk {
 public:
  Walk(Census& census, const Snapshot& snapshot, Progress& progress)
      : census_(census), snapshot_(snapshot), progress_(progress), seen_(snapshot.node_count()) {
    for (const Class& type : snapshot.classes.values()) {
      is_harness_class_.push_back(
          libraries::ask(&Library::is_harness_module, snapshot.strings[type.module]));
      class_hashes_.add(combine(hash_name(snapshot.strings[type.module]),
                                hash_name(snapshot.strings[type.name])));
    }
    for (const Label& label : snapshot.labels.values()) {
      const bool has_name = !is_entry(label.kind) || label.kind == LabelKind::Native;
      label_hashes_.add(
          combine(raw(label.kind), has_name ? hash_name(snapshot.strings[label.name]) : 0));
    }
  }

  /// Visits all that these reach and that no earlier call did.
  template <typename IsStart>
  void from(IsStart is_start) {
    std::vector<std::pair<uint64_t, NodeId>> starts;
    for (const NodeId node : snapshot_.nodes()) {
      if (seen_[raw(node)] || !is_start(node) || is_harness(node)) continue;
      starts.emplace_back(combine(class_hashes_[snapshot_.class_of[node]],
                                  hash_name(scope_name(snapshot_, snapshot_.scope(node)))),
                          node);
    }
    // Ties go by address, since ids differ from step to step and a place must not.
    std::ranges::sort(starts, {}, [&](const auto& start) {
      return std::pair(start.first, snapshot_.address[start.second]);
    });
    queue_.clear();
    for (const auto& [step, node] : starts) settle(node, PlaceId::None, step, EdgeId::None);
    for (size_t next = 0; next < queue_.size(); ++next) {
      if (next % 65536 == 0) progress_.at("counting objects");
      visit(queue_[next]);
    }
  }

 private:
  /// The step marker, the checks and a test runner's records are no part of the program.
  bool is_harness(NodeId node) const {
    const ScopeId scope = snapshot_.scope(node);
    if (scope == ScopeId::None) return is_harness_class_[raw(snapshot_.class_of[node])];
    const std::string_view file = snapshot_.strings[snapshot_.scopes[scope].file];
    return file.substr(0, file.rfind('/') + 2).ends_with("/unpin/_");
  }

  void visit(NodeId node) {
    const PlaceId place = census_.place_of_[node];
    for (const EdgeId edge : snapshot_.edges(node)) {
      if (!snapshot_.holds(edge)) continue;
      const LabelKind kind = snapshot_.label(edge).kind;
      const NodeId target = snapshot_.target[edge];
      // The interpreter's cache of attribute names keeps a few thousand, and fills slowly.
      if (kind == LabelKind::Native && snapshot_.shape(target) == Shape::Text) continue;
      census_.places_[place].tally.entries += uint64_t{is_entry(kind) && kind != LabelKind::Key};
      if (seen_[raw(target)] || is_harness_class_[raw(snapshot_.class_of[target])]) continue;
      const bool is_own_part =
          snapshot_.has(target, NodeFlag::Folded) && snapshot_.unfolded(target) == node;
      if (snapshot_.has(target, NodeFlag::Root) && !is_own_part) continue;
      if (is_plain_value(snapshot_.shape(target)) && (is_entry(kind) || kind == LabelKind::Fixed)) {
        count(target, place);
      } else {
        settle(target, place,
               combine(label_hashes_[snapshot_.label_of[edge]],
                       class_hashes_[snapshot_.class_of[target]]),
               edge);
      }
    }
  }

  void count(NodeId node, PlaceId place) {
    seen_[raw(node)] = true;
    Tally& tally = census_.places_[place].tally;
    ++tally.objects;
    tally.object_bytes += snapshot_.size[node];
    if (snapshot_.shape(node) == Shape::Text || snapshot_.shape(node) == Shape::Bytes)
      tally.text_bytes += snapshot_.size[node];
  }

  void settle(NodeId node, PlaceId parent, uint64_t step, EdgeId edge) {
    const uint64_t key = combine(parent == PlaceId::None ? 0 : census_.places_[parent].key, step);
    const auto [entry, is_new] = by_key_.try_emplace(key);
    if (is_new) {
      const uint64_t trail = trail_of(parent, step);
      entry->second = earlier_place(parent, trail);
      if (entry->second == PlaceId::None) {
        entry->second = census_.places_.add({key, step, trail, parent, node});
        census_.edge_into_.add(edge);
      }
    }
    census_.place_of_[node] = entry->second;
    ++census_.places_[entry->second].tally.items;
    count(node, entry->second);
    queue_.push_back(node);
  }

  uint64_t trail_of(PlaceId place, uint64_t step) const {
    for (int hops = 0; hops < 2 && place != PlaceId::None; ++hops) {
      step = combine(step, census_.places_[place].step);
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
  Progress& progress_;
  Column<ClassId, uint64_t> class_hashes_;
  Column<LabelId, uint64_t> label_hashes_;
  absl::flat_hash_map<uint64_t, PlaceId> by_key_;
  std::vector<bool> is_harness_class_;
  std::vector<bool> seen_;
  std::vector<NodeId> queue_;
};

Census::Census(const Snapshot& snapshot, const Ownership& ownership, Progress& progress)
    : place_of_(snapshot.node_count(), PlaceId::None) {
  const auto is_root = [&](NodeId node) {
    return snapshot.has(node, NodeFlag::Root) && !snapshot.has(node, NodeFlag::Folded);
  };
  // What lasts longest claims first: a frame or a native holder may be gone in the next snapshot.
  Walk walk(*this, snapshot, progress);
  walk.from([&](NodeId node) { return is_root(node) && snapshot.shape(node) == Shape::Module; });
  walk.from([&](NodeId node) { return is_root(node) && !is_plain_value(snapshot.shape(node)); });
  walk.from([&](NodeId node) {
    return ownership.rooting(node) == Rooting::Unexplained && snapshot.shape(node) != Shape::Text;
  });
  for (const Buffer& buffer : snapshot.buffers) {
    if (place_of_[buffer.node] != PlaceId::None)
      places_[place_of_[buffer.node]].tally.bytes += buffer.bytes;
  }
  for (const NativePayload& payload : snapshot.payloads) {
    if (place_of_[payload.node] != PlaceId::None)
      places_[place_of_[payload.node]].tally.native_bytes += payload.bytes;
  }
}

History::Tallies Census::tallies() const {
  History::Tallies tallies(places_.size());
  for (const Place& place : places_.values()) tallies.emplace(place.key, place.tally);
  return tallies;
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
