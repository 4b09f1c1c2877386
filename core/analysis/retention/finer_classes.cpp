// A link's first class is what a finding is known by. Some links have a second, for a change that
// the first is too coarse for, or that only a library's author can make.
#include <fmt/format.h>

#include "analysis/retention/describe.h"
#include "analysis/retention/edge_classes.h"

namespace unpin {
namespace {

/// The function at the bottom of the decorators that `node` belongs to. None if it is in none.
ScopeId decorated_function(const Snapshot& snapshot, const Region& region, const HolderTree& tree,
                           uint32_t node) {
  constexpr int kMostHops = 8;
  NodeId wrapped = NodeId::None;
  for (int hops = 0; hops < kMostHops && node != kNone; ++hops, node = tree.parent[node]) {
    const NodeId object = snapshot.unfolded(region.nodes[node]);
    const Shape shape = snapshot.shape(object);
    const bool is_inside = shape == Shape::Function || shape == Shape::Cache ||
                           shape == Shape::Cell || shape == Shape::Dict;
    if (!is_inside && hops != 0) break;
    if (shape != Shape::Function && shape != Shape::Cache && shape != Shape::Object) continue;
    if (const NodeId inner = snapshot.follow(object, "__wrapped__"); inner != NodeId::None)
      wrapped = inner;
  }
  ScopeId scope = ScopeId::None;
  for (int hops = 0; hops < kMostHops && wrapped != NodeId::None; ++hops) {
    if (snapshot.shape(wrapped) == Shape::Function) scope = snapshot.scope(wrapped);
    wrapped = snapshot.follow(wrapped, "__wrapped__");
  }
  return scope;
}

}  // namespace

/// One decorator's code makes the caches of all the functions that it decorates.
EdgeClassId EdgeClasses::cache_of_function(const Link& link, const HolderTree& tree) {
  const ScopeId function = decorated_function(snapshot_, whole_, tree, link.from);
  EdgeClass cache = classes_[link.edge_class];
  if (function == ScopeId::None || function == cache.scope) return EdgeClassId::None;
  const Scope& scope = snapshot_.scopes[function];
  const std::string_view name = without_locals(snapshot_.strings[scope.name]);
  const NodeId holder = snapshot_.unfolded(whole_.nodes[link.from]);
  const bool is_lru = snapshot_.shape(holder) == Shape::Cache;
  const std::string text = is_lru || cache.native
                               ? fmt::format("{}cache({})", is_lru ? "lru_" : "", name)
                               : fmt::format("@{} {}", name, cache.container.label);
  cache.label = cache.noun = text;
  cache.identity = fmt::format("{} of {}", cache.container.identity, snapshot_.strings[scope.name]);
  cache.kind = LabelKind::Item;
  cache.add_subscript("[*]");
  cache.sibling = EdgeClassId::None;
  cache.scope = function;
  cache.origin = scope.origin;
  cache.holder_shape = snapshot_.shape(holder);
  cache.bounded = snapshot_.has(holder, NodeFlag::Bounded);
  cache.native = cache.native && !is_lru;
  cache.finer = Finer::CacheOfFunction;
  return intern(std::move(cache));
}

/// The children of a torch.nn.ModuleDict are attributes, and are added and removed as entries are.
EdgeClassId EdgeClasses::children_of_module(const Link& link, EdgeClassId above) {
  const EdgeClass& parent = classes_[above];
  EdgeClass children{.label = parent.label,
                     .noun = parent.noun,
                     .identity = parent.identity + " children",
                     .top = parent.top,
                     .container_name = parent.is_entries() ? StringId::Empty : parent.name,
                     .kind = LabelKind::Item,
                     .parent = above,
                     .origin = parent.origin,
                     .finer = Finer::Children,
                     .cuttable = true};
  children.holder_shape = snapshot_.shape(snapshot_.unfolded(whole_.nodes[link.from]));
  children.add_subscript("[*]");
  return intern(std::move(children));
}

EdgeClassId EdgeClasses::changeable_copy(const Link& link, Finer finer) {
  EdgeClass copy = classes_[link.edge_class];
  if (finer == Finer::GradFn) {
    copy.label += fmt::format(" ({})", class_name(snapshot_, whole_.nodes[link.to]));
    copy.noun = copy.label;
  }
  copy.identity += " changed " + copy.label;
  copy.cuttable = true;
  copy.finer = finer;
  return intern(std::move(copy));
}

void EdgeClasses::add_finer_classes(const HolderTree& tree, const std::vector<Name>& names) {
  absl::flat_hash_map<std::pair<EdgeClassId, uint32_t>, EdgeClassId> known;
  for (Link& link : whole_.links) {
    if (link.edge_class == EdgeClassId::None) continue;
    const auto once_for = [&](uint32_t key, auto make) {
      const auto [entry, is_new] = known.try_emplace({link.edge_class, key});
      if (is_new) entry->second = make();
      link.finer_class = entry->second;
    };
    const EdgeClass& edges = classes_[link.edge_class];
    const Label& label = snapshot_.label(link.edge);
    const bool is_on_cycle =
        tree.cycle_of[link.from] != kNone && tree.cycle_of[link.from] == tree.cycle_of[link.to];
    const bool may_be_cache = edges.holder_shape == Shape::Cache ||
                              edges.top.kind == LabelKind::Capture ||
                              (edges.native && edges.name != StringId::Empty);
    const EdgeClassId above = names[link.from].edge;
    if (edges.is_entries() && edges.cuttable && may_be_cache) {
      once_for(link.from, [&] { return cache_of_function(link, tree); });
    } else if (label.kind == LabelKind::Attribute && label.flags.has(LabelFlag::Part) &&
               snapshot_.shape(whole_.nodes[link.from]) == Shape::Dict &&
               above != EdgeClassId::None) {
      once_for(raw(above), [&] { return children_of_module(link, above); });
    } else if (is_on_cycle && is_grad_fn(snapshot_, link.edge)) {
      once_for(raw(snapshot_.class_of[whole_.nodes[link.to]]),
               [&] { return changeable_copy(link, Finer::GradFn); });
    } else if (is_on_cycle && label.field_word != 0 &&
               snapshot_.type(whole_.nodes[link.from]).origin != Origin::Standard) {
      once_for(0, [&] { return changeable_copy(link, Finer::Field); });
    }
  }
}

}  // namespace unpin
