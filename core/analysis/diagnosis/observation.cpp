#include "analysis/diagnosis/observation.h"

#include <algorithm>

#include "analysis/diagnosis/libraries/library.h"

namespace unpin {
namespace {

const Store* store_of(const Snapshot& snapshot, EdgeId edge) {
  const auto found = std::ranges::lower_bound(snapshot.stores, edge, {}, &Store::edge);
  return found != snapshot.stores.end() && found->edge == edge ? &*found : nullptr;
}

/// The frames of a store that someone could change, the innermost first.
std::vector<StackFrame> telling_frames(const Snapshot& snapshot, StackId stack) {
  StringId program{};
  for (StackId each = stack; each != StackId::None; each = snapshot.stacks[each].caller) {
    if (snapshot.stacks[each].scope != ScopeId::None)
      program = snapshot.scopes[snapshot.stacks[each].scope].file;
  }
  std::vector<StackFrame> frames;
  for (; stack != StackId::None; stack = snapshot.stacks[stack].caller) {
    const StackFrame& frame = snapshot.stacks[stack];
    if (frame.scope == ScopeId::None || snapshot.scopes[frame.scope].origin == Origin::Standard)
      continue;
    const std::string_view name = scope_name(snapshot, frame.scope);
    const StringId file = snapshot.scopes[frame.scope].file;
    // Code that a library generates has a name in brackets, and no file to look at.
    if (snapshot.strings[file].starts_with('<') && file != program) continue;
    // It only carries out the assignment that called it.
    if (name.substr(name.rfind('.') + 1) != "__setattr__") frames.push_back(frame);
  }
  return frames;
}

/// Whether the frame runs a method of the object's class, or of a base of that.
bool is_method_of(const Snapshot& snapshot, const StackFrame& frame, NodeId object) {
  const std::string_view function = scope_name(snapshot, frame.scope);
  const auto has_it = [&](ClassId type) {
    const std::string_view name = snapshot.strings[snapshot.classes[type].name];
    return function.starts_with(name) && function.substr(name.size()).starts_with('.');
  };
  const ClassId type = snapshot.class_of[object];
  return has_it(type) || std::ranges::any_of(snapshot.ancestors_of(type), has_it);
}

/// The method of the edge's target that led to the store; empty if there is none.
std::string method_of_target(const Snapshot& snapshot, std::span<const StackFrame> frames,
                             EdgeId edge) {
  const auto found = std::ranges::find_if(frames, [&](const StackFrame& frame) {
    return is_method_of(snapshot, frame, snapshot.shown(snapshot.target[edge])) &&
           !is_method_of(snapshot, frame, snapshot.unfolded(snapshot.holder(edge)));
  });
  return std::string(found == frames.end() ? ""
                                           : without_locals(scope_name(snapshot, found->scope)));
}

class StackReader {
 public:
  StackReader(const RetentionGraph& retention, const EdgeClass& edges)
      : retention_(retention), snapshot_(retention.snapshot()), edges_(edges) {}

  /// The statement, the call that asked for it, and the user's call, the most telling first.
  std::vector<Location> sites_in(std::span<const StackFrame> frames) const {
    const auto store = frames.begin();
    auto call = std::find_if(store + 1, frames.end(), [&](const StackFrame& frame) {
      return package_at(frame) != package_at(*store);
    });
    // A helper stores into what it is given, and its caller says which container that is.
    const auto naming = std::ranges::find_if(frames, [&](const StackFrame& frame) {
      return retention_.sources().uses(frame.scope, variable());
    });
    const bool is_helper = naming != store && naming != frames.end() && edges_.is_entries();
    const bool is_registry = libraries::ask(&Library::is_registry, snapshot_, edges_);
    if (is_helper) call = naming;
    if (is_registry && !is_users(*store)) {
      call = std::ranges::find_if(frames, [&](const StackFrame& frame) {
        return location_of(frame).file != location_of(*store).file;
      });
    }
    if (edges_.finer == Finer::Wrapped && !is_helper) {
      const auto class_at = [&](const StackFrame& frame) {
        const std::string_view name = scope_name(snapshot_, frame.scope);
        return name.substr(0, name.rfind('.'));
      };
      call = std::ranges::find_if(
          frames, [&](const StackFrame& f) { return class_at(f) != class_at(*store); });
    }
    const bool serves_caller =
        !is_users(*store) &&
        (edges_.finer == Finer::Children ||
         (edges_.finer == Finer::Wrapped && !edges_.is_entries()) ||
         (is_helper && package_at(*naming) != package_at(*store)) || is_registry);
    std::vector order{store, call};
    if (serves_caller) std::swap(order[0], order[1]);
    order.push_back(std::ranges::find_if(frames, [&](const StackFrame& f) { return is_users(f); }));
    std::vector<Location> sites;
    for (const auto frame : order) {
      if (frame != frames.end() && std::ranges::count(sites, location_of(*frame)) == 0)
        sites.push_back(location_of(*frame));
    }
    return sites;
  }

  Location location_of(const StackFrame& frame) const {
    return {std::string(snapshot_.strings[snapshot_.scopes[frame.scope].file]), frame.line};
  }
  bool is_users(const StackFrame& frame) const {
    return snapshot_.scopes[frame.scope].origin == Origin::User;
  }

 private:
  StringId variable() const { return edges_.is_entries() ? edges_.top.name : edges_.name; }
  std::string_view package_at(const StackFrame& frame) const {
    return package_of_file(snapshot_.strings[snapshot_.scopes[frame.scope].file]);
  }

  const RetentionGraph& retention_;
  const Snapshot& snapshot_;
  const EdgeClass& edges_;
};

/// Many references are passed to native code that does not keep them.
bool may_be_kept_by_native_code(const RetentionGraph& retention, const EdgeClass& edges) {
  if (edges.native) return edges.name == StringId::Empty;  // a compiler's caches are too many
  return edges.kind == LabelKind::ContextValue || !edges.is_entries() ||
         edges.top.kind == LabelKind::Fixed ||
         (edges.parent != EdgeClassId::None &&
          (retention.classes()[edges.parent].native ||
           retention.classes()[edges.parent].kind == LabelKind::Fixed));
}

std::optional<Observation> summarise_stores(const RetentionGraph& retention, const EdgeClass& edges,
                                            std::vector<const Store*> stores) {
  const Snapshot& snapshot = retention.snapshot();
  std::erase_if(stores, [&](const Store* store) {
    return store == nullptr ||
           (store->kind == StoreKind::Handed && !may_be_kept_by_native_code(retention, edges));
  });
  // A key and its value are one store.
  std::ranges::sort(stores, {}, &Store::order);
  stores.erase(std::ranges::unique(stores, {}, &Store::order).begin(), stores.end());
  std::map<StackId, Observation> by_stack;
  std::map<StackId, EdgeId> samples;
  for (const Store* store : stores) {
    samples[store->stack] = store->edge;
    Observation& seen = by_stack[store->stack];
    seen = {.kind = store->kind, .times = seen.times + 1, .order = store->order};
  }
  const StackReader reader(retention, edges);
  std::vector<Observation> by_statement;
  for (auto& [stack, seen] : by_stack) {
    const std::vector<StackFrame> frames = telling_frames(snapshot, stack);
    if (frames.empty()) continue;
    seen.sites = reader.sites_in(frames);
    seen.statement = seen.sites.front();
    const auto same = std::ranges::find(by_statement, seen.statement, &Observation::statement);
    if (same != by_statement.end()) {
      same->times += seen.times;
      same->order = std::max(same->order, seen.order);
      continue;
    }
    const auto leading = std::ranges::find(
        frames, seen.statement, [&](const StackFrame& frame) { return reader.location_of(frame); });
    seen.function = without_locals(scope_name(snapshot, leading->scope));
    seen.method_of_target = method_of_target(snapshot, frames, samples[stack]);
    seen.is_users = reader.is_users(frames.front());
    by_statement.push_back(std::move(seen));
  }
  if (by_statement.empty()) return std::nullopt;
  std::ranges::sort(by_statement, {}, [](const Observation& seen) {
    return std::tuple(seen.kind != StoreKind::Stored, ~seen.times, ~seen.order);
  });
  Observation best = std::move(by_statement.front());
  if (by_statement.size() > 1 && by_statement[1].kind == best.kind &&
      std::ranges::count(best.sites, by_statement[1].sites.front()) == 0)
    best.sites.push_back(by_statement[1].sites.front());
  return best;
}

}  // namespace

std::optional<Observation> observe(const RetentionGraph& retention, const Region& region,
                                   EdgeClassId id) {
  const Snapshot& snapshot = retention.snapshot();
  if (snapshot.stores.empty()) return std::nullopt;
  const EdgeClasses& classes = retention.classes();
  std::vector<const Store*> own, inner;
  for (const Link& link : region.links) {
    if (classes.is_in(link, id)) {
      if (const Store* store = store_of(snapshot, link.edge)) own.push_back(store);
      // An in-place operation gives a tensor its graph, and stores nothing.
      const NodeId target = region.nodes[link.to];
      if (snapshot.shape(target) == Shape::Tensor && !classes[id].is_entries())
        inner.push_back(store_of(snapshot, snapshot.edge_named(target, "grad_fn")));
    } else if (link.edge_class != EdgeClassId::None && classes[link.edge_class].is_entries() &&
               classes[id].is_entries() && classes.is_in(classes[link.edge_class].parent, id)) {
      if (const Store* store = store_of(snapshot, link.edge)) inner.push_back(store);
    }
  }
  // No statement stores the lists of a defaultdict, but one fills them.
  std::optional<Observation> seen = summarise_stores(retention, classes[id], std::move(own));
  return seen ? seen : summarise_stores(retention, classes[id], std::move(inner));
}

std::optional<Observation> observe_entries(const RetentionGraph& retention, const EdgeClass& edges,
                                           NodeId container) {
  const Snapshot& snapshot = retention.snapshot();
  if (snapshot.stores.empty()) return std::nullopt;
  std::vector<const Store*> stores;
  for (const EdgeId edge : snapshot.edges(container)) {
    if (is_entry(snapshot.label(edge).kind)) stores.push_back(store_of(snapshot, edge));
  }
  return summarise_stores(retention, edges, std::move(stores));
}

}  // namespace unpin
