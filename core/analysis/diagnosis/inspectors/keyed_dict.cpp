#include "analysis/diagnosis/inspector.h"

// A dict or a cache that is keyed by objects keeps those objects alive, and their values with them.
namespace unpin::inspectors {
namespace {

constexpr Reason kDictKey{"keyed dict", Role::KnownShape, EditKind::WeakenKeys, Suspicion::Always,
                          true};

bool only_its_dict_holds_key(const PathLink& at) {
  const Region& region = at.simulation.region;
  const uint32_t key = at.link.key;
  return key != kNone && region.rooting[key] == Rooting::None &&
         is_self_named(at.snapshot, region.nodes[key]) &&
         std::ranges::all_of(region.in[key], [&](uint32_t link) {
           return region.links[link].from == at.link.from;
         });
}

std::optional<Culprit> keyed_entry(const PathLink& at) {
  const Reason* reason = at.edges.holder_shape == Shape::Cache ? &reasons::kCacheKey : &kDictKey;
  if (at.edges.kind == LabelKind::Key) return Culprit{at.link.edge_class, reason};
  if (at.edges.is_entries() && at.edges.sibling != EdgeClassId::None && only_its_dict_holds_key(at))
    return Culprit{at.edges.sibling, reason};
  return std::nullopt;
}

}  // namespace

const Inspector kKeyedDict{.on_link = keyed_entry};

}  // namespace unpin::inspectors
