#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <set>

#include "analysis/fixes/rules.h"

namespace unpin::advice {
namespace {

/// Whether `value` holds `key` by a short way that passes no root.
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
std::string unfit_keys(const Case& at) {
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
      const std::string shown = describe_key(snapshot, key);
      text += fmt::format(
          " The {} key{} cannot be weakly referenced: use a sentinel object of a class of your own "
          "instead.",
          class_name(snapshot, key), shown.starts_with('<') ? "" : " " + shown);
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

std::string_view weak_dict_for(const Snapshot& snapshot, NodeId key) {
  // A tensor's == is elementwise, which breaks the standard one.
  return snapshot.shape(key) == Shape::Tensor ? "torch.utils.weak.WeakTensorKeyDictionary"
                                              : "weakref.WeakKeyDictionary";
}

NodeId key_in(const Case& at) {
  const bool is_key = at.snapshot.label(at.edge.sample).kind == LabelKind::Key;
  return is_key ? at.target : at.snapshot.key_of(at.edge.sample);
}

bool has_reason(const Fix& fix, Reason reason) {
  return std::ranges::find(fix.edges, reason, &FixEdge::reason) != fix.edges.end();
}

std::string weak_alternative(const Case& at) {
  const Shape shape = at.snapshot.shape(at.target);
  if (passes(at, "grad_fn"))
    return " Each also keeps an autograd graph, which x.detach() would let go.";
  if (shape == Shape::Tensor) return " Or keep less than the tensor, such as .item().";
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

std::string how_to_remove(const Case& at) {
  const std::string container = at.container();
  if (container.starts_with(kExitHandlers))
    return "An exit handler lives as long as the process: call atexit.unregister when its object "
           "is done with.";
  if (is_hook_table(at))
    return "A hook stays until it is removed: keep the handle that registering it returned, and "
           "call handle.remove().";
  if (container.find("'s default ") != std::string::npos) {
    return fmt::format(
        "{} is made once and shared by every call: default to None, and make the container inside.",
        container);
  }
  if (!at.edge.source.in_user_code) {
    return fmt::format(
        "{} is a library's: use its way to remove, flush or close the entries, or hand it less.",
        container);
  }
  return fmt::format("Remove entries from {} once they are done with.{}", container,
                     weak_alternative(at));
}

}  // namespace

std::string obstacle_to_weak_reference(const Snapshot& snapshot, NodeId node) {
  const Class& type = snapshot.type(node);
  if (type.flags.has(ClassFlag::WeakReferenceable)) return {};
  if (type.flags.has(ClassFlag::HasSlots) && snapshot.shape(node) == Shape::Object) {
    return fmt::format(" {} lacks '__weakref__' in its __slots__: add it first.",
                       class_name(snapshot, node));
  }
  return fmt::format(" A {} cannot be weakly referenced: wrap it in a class that can.",
                     class_name(snapshot, node));
}

bool is_hook_table(const Case& at) {
  return at.edge.edges.is_entries() && !at.edge.source.in_user_code &&
         at.container().ends_with("_hooks");
}

std::string keyed_dict(const Case& at) {
  const NodeId key = key_in(at);
  return fmt::format("{} keeps its keys alive: make it a {}{}.{}", at.container(),
                     weak_dict_for(at.snapshot, key == NodeId::None ? at.target : key),
                     has_reason(at.fix, Reason::ValueHoldsKey) ? ", which alone will not help" : "",
                     unfit_keys(at));
}

std::string cache_key(const Case& at) {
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
      "on: "
      "cache a function that takes only the plain values it needs, or call cache_clear().",
      type);
}

std::string value_holds_key(const Case& at) {
  if (at.label().starts_with("finalize._registry")) {
    return "weakref.finalize keeps its callback and arguments until the object dies, and these "
           "lead back to the object: "
           "pass a plain function, and only the values that it needs.";
  }
  const std::string_view trap =
      "A weak-keyed entry never expires while its value leads back to its key";
  if (at.snapshot.label(at.edge.sample).kind == LabelKind::Value) {
    return fmt::format("{}, as those of {} do: store {}, or remove the entries yourself.", trap,
                       at.container(),
                       at.snapshot.shape(at.target) == Shape::Method ? "a weakref.WeakMethod"
                                                                     : "a value that does not");
  }
  if (at.snapshot.shape(at.target) == Shape::Method) {
    return fmt::format(
        "{}: {} is a bound method of it; use a plain function that does not need the object.", trap,
        at.label());
  }
  return fmt::format("{}: make {} a weakref.proxy, or drop it.{}", trap, at.label(),
                     obstacle_to_weak_reference(at.snapshot, at.target));
}

std::string entries(const Case& at) {
  if (at.edge.edges.native) return native_entries(at);
  if (at.edge.edges.holder_shape == Shape::Cache) {
    return fmt::format("The cache keeps its results: give it a {}maxsize, or call cache_clear().",
                       at.edge.edges.bounded ? "smaller " : "");
  }
  if (at.edge.edges.bounded)
    return fmt::format("{} is bounded; if it holds too much, lower its maxlen.", at.container());
  std::string text = how_to_remove(at);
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
