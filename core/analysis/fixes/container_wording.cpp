#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <set>

#include "analysis/diagnosis/libraries/library.h"
#include "analysis/fixes/weak_safety.h"
#include "analysis/fixes/wording.h"

namespace unpin::advice {
namespace {

/// Whether `value` holds `key` by a short path that passes no root.
bool leads_to(const Snapshot& snapshot, NodeId value, NodeId key) {
  constexpr size_t kMostVisited = 10'000;
  absl::flat_hash_set<NodeId> seen{value};
  std::vector<NodeId> queue{value};
  for (size_t next = 0; next < queue.size() && next < kMostVisited; ++next) {
    const NodeId node = queue[next];
    if (node == key) return true;
    if (snapshot.has(node, NodeFlag::Root) || snapshot.shape(node) == Shape::Class) continue;
    for (const EdgeId edge : snapshot.edges(node)) {
      if (snapshot.holds(edge) && seen.insert(snapshot.target[edge]).second)
        queue.push_back(snapshot.target[edge]);
    }
  }
  return false;
}

/// One sentence for each class of key in the dict that a WeakKeyDictionary would reject.
std::string unfit_keys(const EdgeInFix& at) {
  constexpr size_t kMostNamed = 3;
  const Snapshot& snapshot = at.snapshot;
  std::set<ClassId> named;
  std::string text;
  for (const EdgeId edge : snapshot.edges(snapshot.holder(at.edge.sample))) {
    const NodeId key = snapshot.target[edge];
    if (snapshot.label(edge).kind != LabelKind::Key || named.size() == kMostNamed) continue;
    const std::string obstacle = obstacle_to_weak_reference(snapshot, key);
    if (obstacle.empty() || !named.insert(snapshot.class_of[key]).second) continue;
    if (is_plain_value(snapshot.shape(key))) {
      const bool is_known = snapshot.detail[key] != kNone && snapshot.shape(key) != Shape::Scalar;
      text += fmt::format(
          " The {} key{} cannot be weakly referenced: use a sentinel object of a class of your own "
          "instead.",
          class_name(snapshot, key), is_known ? " " + describe_key(snapshot, key) : "");
    } else if (snapshot.shape(key) == Shape::Tuple) {
      text +=
          " A tuple key cannot be weakly referenced: key by the object alone, and nest a dict for "
          "the rest.";
    } else {
      text += obstacle;
    }
  }
  return text;
}

NodeId key_in(const EdgeInFix& at) {
  const bool is_key = at.snapshot.label(at.edge.sample).kind == LabelKind::Key;
  return is_key ? at.target : at.snapshot.key_of(at.edge.sample);
}

std::string weak_alternative(const EdgeInFix& at) {
  const Shape shape = at.snapshot.shape(at.target);
  if (at.passes([](std::string_view name) { return name == "grad_fn"; }))
    return " Each also keeps an autograd graph, which x.detach() would let go.";
  if (shape == Shape::Tensor)
    return " Or store only what is needed of each tensor, such as x.item().";
  if (shape == Shape::Method)
    return " Or store weakref.WeakMethod(method), and resolve it where it is called.";
  const bool is_instance = shape == Shape::Object && is_self_named(at.snapshot, at.target) &&
                           obstacle_to_weak_reference(at.snapshot, at.target).empty();
  if (!is_instance || at.is_dead()) return "";
  const auto if_owned = [](std::string_view change) {
    return fmt::format(" If something else owns them while they are in use, {}.", change);
  };
  switch (at.edge.edges.holder_shape) {
    case Shape::Dict: return if_owned("make it a weakref.WeakValueDictionary");
    case Shape::Set: return if_owned("make it a weakref.WeakSet");
    default: return if_owned("store weakref.ref(object)");
  }
}

}  // namespace

std::string weaken_keys(const Edit& edit, const EdgeInFix& at) {
  const NodeId key = key_in(at);
  const std::string_view special =
      libraries::ask(&Library::weak_dict, at.snapshot, key == NodeId::None ? at.target : key);
  const bool value_holds_key =
      std::ranges::count(at.fix.edges, &reasons::kValueHoldsKey, &FixEdge::reason) != 0;
  return fmt::format("{} keeps its keys alive: make it a {}{}.{}", edit.container,
                     special.empty() ? "weakref.WeakKeyDictionary" : special,
                     value_holds_key ? ", which alone will not help" : "", unfit_keys(at));
}

std::string cache_plain_values(const EdgeInFix& at) {
  const Snapshot& snapshot = at.snapshot;
  NodeId argument = key_in(at);
  if (argument != NodeId::None && snapshot.shape(argument) == Shape::Tuple) {
    for (const EdgeId edge : snapshot.edges(argument)) {
      argument = snapshot.target[edge];
      if (!is_plain_value(snapshot.shape(argument))) break;
    }
  }
  const std::string_view type =
      argument == NodeId::None ? "object" : class_name(snapshot, argument);
  return fmt::format(
      "The cache's keys are the call's arguments, so it keeps each {} that it was called with or "
      "on: cache a function that takes only the plain values it needs, or call cache_clear().",
      type);
}

std::string weaken_path_to_key(const Edit& edit, const EdgeInFix& at) {
  const std::string_view trap =
      "A weak-keyed entry never expires while its value leads back to its key";
  if (at.snapshot.label(at.edge.sample).kind == LabelKind::Value) {
    return fmt::format("{}, as those of {} do: store {}, or remove the entries yourself.", trap,
                       edit.container,
                       at.snapshot.shape(at.target) == Shape::Method ? "a weakref.WeakMethod"
                                                                     : "a value that does not");
  }
  if (at.snapshot.shape(at.target) == Shape::Method) {
    return fmt::format(
        "{}: {} is a bound method of it; use a plain function that does not need the object.", trap,
        edit.reference);
  }
  if (!has_another_owner(at, at.target) &&
      std::ranges::count(at.snapshot.ephemerons, at.target, &Ephemeron::key) == 0)
    return fmt::format("{}: drop {}, which is on the way.", trap, edit.reference);
  return fmt::format("{}: make {} a weakref.proxy, or drop it.{}", trap, edit.reference,
                     obstacle_to_weak_reference(at.snapshot, at.target));
}

std::string remove_entries(const Edit& edit, const EdgeInFix& at) {
  return fmt::format("Remove entries from {} once they are done with.{}", edit.container,
                     weak_alternative(at));
}

std::string remove_native_entries(const Edit& edit, const EdgeInFix& at) {
  const EdgeClass& edges = at.edge.edges;
  if (edges.parent != EdgeClassId::None) {
    return fmt::format(
        "{} keeps them in C or C++ memory: remove the entries through its own API, or drop it.",
        edit.container);
  }
  const std::string_view holder =
      edges.top.holder == ClassId::None
          ? std::string_view()
          : at.snapshot.strings[at.snapshot.classes[edges.top.holder].name];
  if (holder == kUnknownHolder) {
    return "Native code holds them. Several holders point at them, and unpin cannot tell which of "
           "those pointers are stale. Look for a cache in the library that last used them.";
  }
  if (holder == kNativeMemory) {
    return "Thread-local or other native memory holds them, as it does during a call that has not "
           "returned. If they stay, look for a cache in the library that last used them.";
  }
  return fmt::format(
      "{} is C or C++ data, and keeps them: have that code remove the entries, or empty it "
      "through the library's own API.",
      edit.container);
}

std::string growth_that_remains(const Edit& edit, const EdgeInFix& at) {
  const EdgeClass& edges = at.edge.edges;
  if (!edges.is_entries() || edges.bounded || at.is_dead()) return "";
  const std::optional<Growth>& growth = at.finding.growth;
  if (growth && is_leak(growth->trend) && growth->entries > 0) {
    return fmt::format(
        " That makes each entry smaller, but {} still grows: remove its entries once they are "
        "done with.",
        edit.container);
  }
  if (growth || !at.edge.source.grows || at.finding.instances < 2) return "";
  return fmt::format(" That makes each entry smaller, but does not stop {} from growing.",
                     edit.container);
}

std::string caveats_on_entries(const EdgeInFix& at) {
  std::string text;
  const NodeId key = key_in(at);
  if (key != NodeId::None && key != at.target && is_self_named(at.snapshot, key) &&
      leads_to(at.snapshot, at.target, key)) {
    text += " A WeakKeyDictionary will not help: each value leads back to its key.";
  }
  const auto is_thread_local = [&](const Hop& hop) {
    return at.snapshot.shape(hop.from) == Shape::ThreadLocal;
  };
  if (!at.finding.traces.empty() &&
      std::ranges::any_of(at.finding.traces.front().path, is_thread_local)) {
    text += " Each thread has its own: do it on the thread that filled it.";
  }
  return text;
}

}  // namespace unpin::advice
