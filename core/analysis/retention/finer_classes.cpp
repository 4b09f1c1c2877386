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

bool defines_any(const Snapshot& snapshot, NodeId object,
                 std::initializer_list<std::string_view> methods) {
  const NodeId type = snapshot.follow(object, "__class__");
  const NodeId order = type == NodeId::None ? type : snapshot.follow(type, "__mro__");
  if (order == NodeId::None) return false;
  for (const EdgeId edge : snapshot.edges(order)) {
    const NodeId base = snapshot.target[edge];
    if (origin_of(snapshot, base) == Origin::Standard) continue;
    for (const std::string_view method : methods) {
      if (snapshot.follow(base, method) != NodeId::None) return true;
    }
  }
  return false;
}

/// The attributes that hold more than a number, a string or None.
size_t count_parts(const Snapshot& snapshot, NodeId object) {
  size_t count = 0;
  for (const EdgeId edge : snapshot.edges(object)) {
    const NodeId target = snapshot.target[edge];
    const LabelKind kind = snapshot.label(edge).kind;
    if (kind == LabelKind::Through && snapshot.shape(target) == Shape::Dict &&
        snapshot.shape(object) != Shape::Dict)
      count += count_parts(snapshot, target);
    count += size_t{kind == LabelKind::Attribute && !is_plain_value(snapshot.shape(target))};
  }
  return count;
}

/// Whether the object is a library's own collection, or its stand-in for one other object. Such a
/// class serves all over its library, so its name does not say which use leaks.
bool is_wrapper(const Snapshot& snapshot, NodeId object, bool of_entries) {
  constexpr size_t kMostParts = 3;
  if (snapshot.shape(object) != Shape::Object || snapshot.type(object).origin != Origin::Library)
    return false;
  return of_entries ? count_parts(snapshot, object) <= kMostParts &&
                          defines_any(snapshot, object, {"__len__", "__contains__", "__getitem__"})
                    : count_parts(snapshot, object) == 1 &&
                          defines_any(snapshot, object, {"__call__", "__hash__"});
}

bool may_be_cache(const EdgeClass& edges) {
  return edges.is_entries() && edges.cuttable &&
         (edges.holder_shape == Shape::Cache || edges.top.kind == LabelKind::Capture ||
          (edges.native && edges.name != StringId::Empty));
}

/// An attribute, or the entries of one.
bool is_part_of_object(const EdgeClass& edges) {
  return edges.cuttable && !edges.native && edges.top.kind == LabelKind::Attribute &&
         (edges.is_entries() || edges.parent == EdgeClassId::None);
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

EdgeClassId EdgeClasses::inside_wrapper(const Link& link, const std::vector<Name>& names) {
  EdgeClass inside = classes_[link.edge_class];
  uint32_t holder = link.from;
  for (EdgeClassId above = inside.parent; above != EdgeClassId::None;
       above = classes_[above].parent) {
    const auto named = std::ranges::find(
        whole_.in[holder], above, [&](uint32_t index) { return whole_.links[index].edge_class; });
    if (named == whole_.in[holder].end()) return EdgeClassId::None;
    holder = whole_.links[*named].from;
  }
  const NodeId wrapper = snapshot_.unfolded(whole_.nodes[holder]);
  const uint32_t index = whole_.index_of(wrapper);
  if (index == whole_.size() || whole_.nodes[index] != wrapper ||
      !is_wrapper(snapshot_, wrapper, inside.is_entries()))
    return EdgeClassId::None;
  const Name name = best_name(index, names, kNone);
  if (name.edge == EdgeClassId::None) return EdgeClassId::None;
  const EdgeClass& owner = classes_[name.edge];
  const std::string& own = inside.is_entries() ? inside.container.label : inside.label;
  const size_t attribute = own.find(fmt::format(".{}", snapshot_.strings[inside.top.name]));
  if (attribute == std::string::npos || !owner.cuttable) return EdgeClassId::None;
  const std::string rest = own.substr(attribute);
  inside.label = owner.label + rest;
  inside.noun = owner.noun + rest;
  inside.identity = owner.identity + " around " + rest;
  if (inside.is_entries()) {
    inside.kind = LabelKind::Item;
    inside.add_subscript("[*]");
  }
  inside.sibling = EdgeClassId::None;
  inside.finer = Finer::Wrapped;
  return intern(std::move(inside));
}

/// The value of a weak key is met before its mapping is, and so before it has a name.
EdgeClassId EdgeClasses::named_late(const Link& link, const std::vector<Name>& names) {
  const Name name = best_name(link.from, names, kNone);
  if (name.edge == EdgeClassId::None || name.edge == link.edge_class) return EdgeClassId::None;
  EdgeClass entries = new_class(link, snapshot_.unfolded(whole_.nodes[link.from]), name);
  entries.kind = LabelKind::Item;
  entries.name = {};
  entries.identity += " named late";
  entries.add_subscript("[*]");
  entries.finer = Finer::Wrapped;
  return intern(std::move(entries));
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
  // Most classes are ruled out by their first instance.
  absl::flat_hash_map<ClassId, bool> wraps;
  const auto may_wrap = [&](const EdgeClass& edges, const Link& link) {
    if (snapshot_.classes[edges.top.holder].origin != Origin::Library) return false;
    if (edges.is_entries()) return true;
    const auto [entry, is_new] = wraps.try_emplace(edges.top.holder);
    if (is_new)
      entry->second = is_wrapper(snapshot_, snapshot_.unfolded(whole_.nodes[link.from]), false);
    return entry->second;
  };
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
    const EdgeClassId above = names[link.from].edge;
    if (may_be_cache(edges)) {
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
    } else if (edges.is_entries() && edges.cuttable && !edges.native &&
               above == EdgeClassId::None && needs_name(link)) {
      once_for(link.from, [&] { return named_late(link, names); });
    } else if (is_part_of_object(edges) && may_wrap(edges, link)) {
      once_for(link.from, [&] { return inside_wrapper(link, names); });
    }
  }
}

}  // namespace unpin
