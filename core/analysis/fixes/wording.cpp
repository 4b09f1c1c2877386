#include "analysis/fixes/wording.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/diagnosis/holder_names.h"
#include "analysis/diagnosis/libraries/library.h"
#include "analysis/diagnosis/sites.h"
#include "analysis/fixes/weak_safety.h"
#include "base/text.h"

namespace unpin::advice {
namespace {

/// "outer" for "outer.<locals>.inner".
std::string_view enclosing_function(const EdgeInFix& at) {
  const std::string_view name = scope_name(at.snapshot, at.edge.edges.scope);
  const size_t end = name.rfind(".<locals>");
  return end == std::string_view::npos ? "the enclosing function"
                                       : without_locals(name.substr(0, end));
}

std::string capture_less(const Edit& edit, const EdgeInFix& at) {
  const bool can_be_weak = at.snapshot.shape(at.target) == Shape::Object &&
                           has_another_owner(at, at.target) &&
                           obstacle_to_weak_reference(at.snapshot, at.target).empty();
  return fmt::format(
      "Stop capturing {} in {}: pass it as an argument, or capture only what is needed of it{}.",
      edit.variable, edit.function,
      can_be_weak ? fmt::format(", or weakref.proxy({})", edit.variable) : "");
}

std::string weaken_reference(const Edit& edit, const EdgeInFix& at) {
  if (!has_another_owner(at, at.target)) {
    return fmt::format(
        "{} closes the cycle, and may be all that holds its {}, so it cannot be weak: do not keep "
        "the value there, or clear it when done.",
        edit.reference, class_name(at.snapshot, at.target));
  }
  const bool is_list = at.snapshot.class_of[at.holder] == at.snapshot.class_of[at.target];
  return fmt::format(
      "Make {} a weakref.proxy if the {} has another owner while in use, or {}.{}", edit.reference,
      class_name(at.snapshot, at.target),
      is_list ? "unlink the nodes when they are dropped" : "set it to None when done",
      obstacle_to_weak_reference(at.snapshot, at.target));
}

std::string weaken_callable(const Edit& edit, const EdgeInFix& at) {
  if (at.snapshot.shape(at.target) == Shape::Cache) {
    return fmt::format(
        "{} caches a bound method, which holds its own object: cache a function that does not "
        "take self, or delete the attribute when done.",
        edit.reference);
  }
  if (at.snapshot.shape(at.target) == Shape::Partial) {
    const std::string_view function = function_name(at.snapshot, at.target);
    return fmt::format(
        "{} is a partial{}{} that holds its own object: make it when it is called, or give it a "
        "weakref.proxy of that object.",
        edit.reference, function.empty() ? "" : " of ", function);
  }
  const NodeId self = at.snapshot.follow(at.target, "__self__");
  if (self != NodeId::None && !has_another_owner(at, self)) {
    return fmt::format(
        "{} is the bound method {}, and all that holds its object, so it cannot be weak: clear it "
        "when done.",
        edit.reference, function_name(at.snapshot, at.target));
  }
  return fmt::format(
      "{} is a bound method, which holds its object: store weakref.WeakMethod(method), or look "
      "the method up when it is called.{}",
      edit.reference, self == NodeId::None ? "" : obstacle_to_weak_reference(at.snapshot, self));
}

std::string drop_exception(const Edit& edit, const EdgeInFix& at) {
  const std::string drop =
      at.edge.edges.kind == LabelKind::Local
          ? fmt::format("`del {}` in a finally block before {} ends", edit.variable, edit.function)
          : fmt::format("clear {} when done", edit.reference);
  const Shape shape = at.snapshot.shape(at.target);
  if (shape != Shape::Frame && shape != Shape::Exception)
    return fmt::format("The frame outlives its call, and its local leads back to it: {}.", drop);
  if (shape == Shape::Frame)
    return fmt::format("A frame holds its locals and its callers' frames: {}.", drop);
  return fmt::format(
      "The exception's traceback holds the frames it passed, with all their locals: store "
      "error.with_traceback(None), or {}.",
      drop);
}

std::string drop_traceback(const Edit& edit, const EdgeInFix& at) {
  if (at.edge.edges.holder_shape != Shape::Exception) {
    return fmt::format(
        "A traceback holds its frames, with all their locals: drop {}, or keep "
        "traceback.format_exc() instead.",
        edit.reference);
  }
  return "The stored exception's traceback holds its frames, with all their locals: store "
         "error.with_traceback(None), or only its text.";
}

std::string copy_view(const EdgeInFix& at) {
  const NodeId end = at.finding.traces.empty() ? at.target : at.finding.traces.front().end();
  const Tensor* view = at.snapshot.tensor(end);
  const Buffer* buffer = buffer_behind(at.snapshot, end);
  if (view == nullptr || buffer == nullptr)
    return "A small view keeps its whole buffer alive: store a copy.";
  const std::string_view copy = libraries::ask(&Library::copy_expression, at.snapshot, end);
  return fmt::format("A view of {} keeps its whole {} buffer alive: store {}.",
                     format_bytes(at.snapshot.element_bytes(*view)), format_bytes(buffer->bytes),
                     copy.empty() ? "view.clone()" : copy);
}

std::string break_chain(const Edit& edit, const EdgeInFix& at) {
  if (at.edge.edges.kind == LabelKind::Capture) {
    return fmt::format(
        "Each {} wraps the one before through {}, so the newest keeps them all: wrap the original, "
        "or restore it first.",
        edit.function, edit.variable);
  }
  return fmt::format(
      "{} chains each {} to another, so the newest keeps them all: break the chain, or replace the "
      "old one instead of wrapping it.",
      edit.reference, class_name(at.snapshot, at.holder));
}

/// One sentence names all the owners that a fix drops.
std::string drop_owners(const Fix& fix) {
  constexpr size_t kMostNamed = 4;
  std::vector<std::string> owners;
  for (const FixEdge& edge : fix.edges) {
    if (edge.reason->edit == EditKind::DropOwner && !edge.edges.native)
      owners.emplace_back(edge.edges.noun);
  }
  return fmt::format("If it is no longer needed, drop {}.", list_of_holders(owners, kMostNamed));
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

std::string release_count(const Snapshot& snapshot, const Finding& finding) {
  if (!finding.fixes.front().calls.empty()) return release_taken_count(snapshot, finding);
  const NodeId sample = finding.traces.front().start;
  const Shape shape = snapshot.shape(sample);
  const bool may_be_native =
      shape == Shape::Tensor || shape == Shape::Storage || shape == Shape::Backward;
  return fmt::format(
      "Native code took a reference to {0} {1} and never released it. Look in the extension that "
      "was handed {2} for a new reference, as from PySequence_GetItem, with no Py_DECREF{3}. "
      "Python "
      "code cannot free {2}.",
      finding.instances > 1 ? "each" : "this", class_name(snapshot, sample),
      finding.instances > 1 ? "them" : "it",
      may_be_native ? ", or for a C++ object that is never deleted" : "");
}

std::string sentence_for(const Edit& edit, const EdgeInFix& at) {
  using enum EditKind;
  switch (edit.kind) {
    case WeakenKeys: return weaken_keys(edit, at);
    case WeakenPathToKey: return weaken_path_to_key(edit, at);
    case CachePlainValues: return cache_plain_values(at);
    case LimitCache:
      return fmt::format("The cache keeps its results: give it a {}maxsize, or call cache_clear().",
                         at.edge.edges.bounded ? "smaller " : "");
    case CacheOnInstance:
      return fmt::format(
          "{} is a method, so self is in each key of its cache, and every instance stays: cache on "
          "the instance instead, as functools.cached_property does, or cache a function that does "
          "not take self.",
          edit.function);
    case WeakenField:
      return fmt::format(
          "{} is a field of an extension's type: have its code keep a weak reference there if "
          "something else owns the {}, or clear the field when done.",
          edit.reference, class_name(at.snapshot, at.target));
    case LowerMaxlen:
      return fmt::format("{} is bounded; if it holds too much, lower its maxlen.", edit.container);
    case RemoveEntries: return remove_entries(edit, at);
    case RemoveLibraryEntries:
      return fmt::format(
          "{} is a library's, and keeps its entries: call what the library has to remove, flush or "
          "close them. If there is nothing, the library must drop them itself.",
          edit.container);
    case RemoveNativeEntries: return remove_native_entries(edit, at);
    case DefaultToNone:
      return fmt::format(
          "{} is made once and shared by every call: default to None, and make the container "
          "inside.",
          edit.container);
    case BreakContainerCycle:
      if (at.edge.edges.parent != EdgeClassId::None) {
        return fmt::format(
            "An entry of {} leads back to the object that has it: leave that object out of the "
            "entry, or remove the entries when done.",
            edit.container);
      }
      return fmt::format(
          "The {} is in a cycle through its own entries: break the cycle by removing the entry "
          "that leads back to it, or clear() it before the last reference to it goes.",
          class_name(at.snapshot, at.holder));
    case DeleteNames:
      return fmt::format(
          "The program keeps making new names, and each keeps its value: delete each of {} once it "
          "is done with, or reuse one name.",
          edit.reference);
    case CaptureLess: return capture_less(edit, at);
    case CaptureId:
      return fmt::format(
          "Stop capturing {0}: {1} only compares its identity, so capture id({0}) instead.",
          edit.variable, edit.function);
    case ClearOwnClosure:
      return fmt::format(
          "{0} is in its own closure: set {0} = None once {1} is done with it, or move it to "
          "module level.",
          edit.variable, enclosing_function(at));
    case WeakenReference: return weaken_reference(edit, at);
    case WeakenCallable: return weaken_callable(edit, at);
    case UseProperty:
      return fmt::format(
          "{} points at its own object: use a property instead, or clear it when done.",
          edit.reference);
    case DefineAccessors:
      return "An object that is its own __dict__ is a cycle: define __getattr__ and __setattr__ "
             "instead.";
    case DropException: return drop_exception(edit, at);
    case DropTraceback: return drop_traceback(edit, at);
    case DeleteLocal:
      return fmt::format(
          "{1} is suspended and will not read {0} again: `del {0}` before it yields or awaits.",
          edit.variable, edit.function);
    case BreakChain: return break_chain(edit, at);
    case ClearWhenDone:
      return fmt::format("Break the cycle by clearing {} when the object is done with.",
                         edit.reference);
    case CloseGenerator:
      return fmt::format(
          "{} is a generator whose frame holds its own object: close() it when done, or do not "
          "pass it the object.",
          edit.reference);
    case ResetContextVar:
      return fmt::format("If it is no longer needed, reset {} with the token that set() returned.",
                         edit.reference);
    case DropOwner: return drop_owners(at.fix);
    case ClearData:
      return fmt::format("Clearing {} frees the bytes, but leaves its holder alive.",
                         edit.reference);
    case CopyView: return copy_view(at);
    case Detach:
    case WriteWithoutGraph:
    case SaveForBackward:
    case ClearGrad:
    case PassAsArguments:
    case ClearCompilerCaches:
    case CallLibrary: break;
  }
  return libraries::from_outside(edit, "Use the library's own way to let go of it.");
}

}  // namespace unpin::advice
