#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/fixes/rules.h"
#include "base/text.h"

namespace unpin::advice {
namespace {

std::string_view function_name(const Case& at) {
  return without_locals(scope_name(at.snapshot, at.edge.edges.scope));
}

/// "outer" for "outer.<locals>.inner".
std::string_view enclosing_function(const Case& at) {
  const std::string_view name = scope_name(at.snapshot, at.edge.edges.scope);
  const size_t end = name.rfind(".<locals>");
  return end == std::string_view::npos ? "the enclosing function"
                                       : without_locals(name.substr(0, end));
}

bool can_be_weak(const Case& at) {
  return obstacle_to_weak_reference(at.snapshot, at.target).empty();
}

}  // namespace

std::string as_noun(const std::string& label) {
  return absl::StrReplaceAll(
      label,
      {{" captures ", "'s captured "}, {"() local ", "'s local "}, {"() default ", "'s default "}});
}

std::string capture(const Case& at) {
  if (at.edge.source.identity_only) {
    return fmt::format(
        "Stop capturing {0}: {1} only compares its identity, so capture id({0}) instead.",
        at.name(), function_name(at));
  }
  if (at.is_dead() && at.snapshot.shape(at.target) == Shape::Tensor && passes(at, "_hooks")) {
    return fmt::format(
        "The hook {1} holds {0}, whose graph holds the hook: capture {0}.detach(), or remove the "
        "hook through its handle once it has run.",
        at.name(), function_name(at));
  }
  return fmt::format(
      "Stop capturing {0} in {1}: pass it as an argument, or capture only what is needed of it{2}.",
      at.name(), function_name(at),
      can_be_weak(at) && at.snapshot.shape(at.target) == Shape::Object
          ? fmt::format(", or weakref.proxy({})", at.name())
          : "");
}

std::string own_closure(const Case& at) {
  return fmt::format(
      "{0} is in its own closure: set {0} = None once {1} is done with it, or move it to module "
      "level.",
      at.name(), enclosing_function(at));
}

std::string back_pointer(const Case& at) {
  const Snapshot& snapshot = at.snapshot;
  if (at.name() == "__dict__")
    return "An object that is its own __dict__ is a cycle: define __getattr__ and __setattr__ "
           "instead.";
  if (at.holder == at.target)
    return fmt::format(
        "{} points at its own object: use a property instead, or clear it when done.", at.label());
  const bool is_list = snapshot.class_of[at.holder] == snapshot.class_of[at.target];
  return fmt::format(
      "Make {} a weakref.proxy, or {}.{}", at.label(),
      is_list ? "unlink the nodes when they are dropped" : "set it to None when done",
      obstacle_to_weak_reference(snapshot, at.target));
}

std::string bound_callable(const Case& at) {
  if (is_hook_table(at))
    return "The hook holds the object that it is registered on: register a plain function, which "
           "is passed that object.";
  switch (at.snapshot.shape(at.target)) {
    case Shape::Cache:
      return fmt::format(
          "{} caches a bound method, which holds its own object: cache a function that does not "
          "take self, or "
          "delete the attribute when done.",
          at.label());
    case Shape::Partial:
      return fmt::format(
          "{} is a partial that holds its own object: build it from a weakref.WeakMethod or "
          "weakref.proxy, or "
          "make it when it is called.",
          at.label());
    default: {
      const NodeId self = at.snapshot.follow(at.target, "__self__");
      return fmt::format(
          "{} is a bound method, which holds its object: store weakref.WeakMethod(method), or look "
          "the method "
          "up when it is called.{}",
          at.label(), self == NodeId::None ? "" : obstacle_to_weak_reference(at.snapshot, self));
    }
  }
}

std::string stored_exception(const Case& at) {
  const std::string drop =
      at.edge.edges.kind == LabelKind::Local
          ? fmt::format("`del {}` in a finally block before {} ends", at.name(), function_name(at))
          : fmt::format("clear {} when done", at.label());
  if (at.snapshot.shape(at.target) == Shape::Frame)
    return fmt::format("A frame holds its locals and its callers' frames: {}.", drop);
  return fmt::format(
      "The exception's traceback holds the frames it passed, with all their locals: store "
      "error.with_traceback(None), or {}.",
      drop);
}

std::string traceback(const Case& at) {
  if (at.edge.edges.holder_shape != Shape::Exception) {
    return fmt::format(
        "A traceback holds its frames, with all their locals: drop {}, or keep "
        "traceback.format_exc() instead.",
        at.label());
  }
  return "The stored exception's traceback holds its frames, with all their locals: store "
         "error.with_traceback(None), or only its text.";
}

std::string spent_local(const Case& at) {
  return fmt::format(
      "{1} is suspended and will not read {0} again: `del {0}` before it yields or awaits.",
      at.name(), function_name(at));
}

std::string small_view(const Case& at) {
  const NodeId end = at.finding.traces.empty() ? at.target : at.finding.traces.front().end();
  const Tensor* view = at.snapshot.tensor(end);
  const Buffer* buffer = buffer_behind(at.snapshot, end);
  if (view == nullptr || buffer == nullptr)
    return "A small view keeps its whole buffer alive: store a copy.";
  return fmt::format("A view of {} keeps its whole {} buffer alive: store {}.",
                     format_bytes(at.snapshot.element_bytes(*view)), format_bytes(buffer->bytes),
                     how_to_copy(at.snapshot, end));
}

std::string chain(const Case& at) {
  if (at.edge.edges.kind == LabelKind::Capture) {
    return fmt::format(
        "Each {} wraps the one before through {}, so the newest keeps them all: wrap the original, "
        "or restore it first.",
        function_name(at), at.name());
  }
  return fmt::format(
      "{} chains each {} to another, so the newest keeps them all: break the chain, or replace the "
      "old one "
      "instead of wrapping it.",
      at.label(), class_name(at.snapshot, at.holder));
}

std::string cycle_edge(const Case& at) {
  if (at.snapshot.shape(at.target) == Shape::Generator) {
    return fmt::format(
        "{} is a generator whose frame holds its own object: close() it when done, or do not pass "
        "it the object.",
        at.label());
  }
  return fmt::format("Break the cycle by clearing {} when the object is done with.", at.label());
}

std::string owner(const Case& at) {
  if (at.edge.edges.native) return native_entries(at);
  if (at.edge.edges.kind == LabelKind::ContextValue) {
    return fmt::format("If it is no longer needed, reset {} with the token that set() returned.",
                       at.label());
  }
  std::vector<std::string> owners;
  for (const FixEdge& edge : at.fix.edges) {
    if (edge.reason == Reason::Owner && !edge.edges.native)
      owners.push_back(as_noun(edge.edges.label));
  }
  return fmt::format("If it is no longer needed, drop {}.", fmt::join(owners, " and "));
}

std::string own_data(const Case& at) {
  return fmt::format("Clearing {} frees the bytes, but leaves its holder alive.", at.label());
}

}  // namespace unpin::advice
