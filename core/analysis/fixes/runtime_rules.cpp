#include <fmt/format.h>

#include "analysis/fixes/rules.h"
#include "base/text.h"

namespace unpin::advice {
namespace {

/// Says whose the edge is when the user cannot change it, before what they can do.
std::string from_outside(const Case& at, std::string_view remedy) {
  return fmt::format("{} is inside a library. {}",
                     at.edge.edges.is_entries() ? at.container() : at.label(), remedy);
}

bool is_from(const Snapshot& snapshot, NodeId node, std::string_view package) {
  return snapshot.strings[snapshot.type(node).module].starts_with(package);
}

}  // namespace

bool passes(const Case& at, std::string_view edge_name) {
  const auto is_named = [&](const Hop& hop) {
    return at.snapshot.strings[at.snapshot.label(hop.edge).name].ends_with(edge_name);
  };
  return std::ranges::any_of(at.finding.traces, [&](const Trace& trace) {
    return std::ranges::any_of(trace.cycle, is_named) || std::ranges::any_of(trace.path, is_named);
  });
}

std::string_view how_to_copy(const Snapshot& snapshot, NodeId view) {
  if (is_from(snapshot, view, "tensorflow")) return "tf.raw_ops.DeepCopy(x=view)";
  const bool is_array = is_from(snapshot, view, "numpy") || is_from(snapshot, view, "cupy");
  return is_array ? "view.copy()" : "view.clone()";
}

std::string keeps_graph(const Case& at) {
  if (at.name() == "grad") return grad_graph(at);
  if (at.finding.verdict == Verdict::Held) {
    return "An autograd graph keeps the tensors that it saved. backward() frees those; if none is "
           "to "
           "come, or a state is carried from step to step, keep x.detach(), or compute it under "
           "torch.no_grad().";
  }
  const std::string holder = at.edge.edges.is_entries() ? at.container() : at.label();
  if (!at.edge.source.in_user_code)
    return from_outside(at,
                        "It keeps each tensor's autograd graph: hand it x.detach() or x.item().");
  return fmt::format(
      "{} keeps the autograd graph behind its tensor{}, with all that the graph saved: store "
      "x.detach(), or x.item() for a number.",
      holder, at.edge.edges.is_entries() ? "s" : "");
}

std::string context_output(const Case& at) {
  return fmt::format(
      "ctx.{} leads back to ctx through a grad_fn: pass tensors to ctx.save_for_backward, and read "
      "ctx.saved_tensors in backward.",
      at.name());
}

std::string grad_graph(const Case& /*at*/) {
  return "backward(create_graph=True) gives .grad a graph that leads back to its own tensor: set "
         "x.grad = None once it is used, or call torch.autograd.grad instead.";
}

std::string trace_capture(const Case& at) {
  const std::string_view function = at.snapshot.text(at.holder);
  if (at.is_dead()) {
    return from_outside(
        at,
        "A traced graph is a cycle, and keeps what it captured until the collector runs: call "
        "gc.collect() after dropping the function or model, or pass tensors as arguments.");
  }
  return from_outside(
      at, fmt::format("Each trace of {0} keeps the tensors that it read from outside: pass them to "
                      "{0} as arguments, and keep changing Python values out of its calls, since "
                      "each one makes a new trace.",
                      function.empty() ? "the tf.function" : function));
}

std::string jit_cache(const Case& at) {
  const Snapshot& snapshot = at.snapshot;
  if (at.name().starts_with("torch")) {
    return "The caches are inside torch.compile, which keeps what it compiled, and all that this "
           "holds, for as long as the function's code lives: compile once and reuse it, pass "
           "tensors "
           "as arguments, or call torch.compiler.reset().";
  }
  std::string kept = "the arrays that a jitted function closed over: pass them as arguments";
  for (const Trace& trace : at.finding.traces) {
    const auto users =
        std::find_if(std::ranges::find_if(trace.path, &Hop::is_cut), trace.path.end(),
                     [&](const Hop& hop) { return origin_of(snapshot, hop.to) == Origin::User; });
    if (users == trace.path.end() || snapshot.shape(users->to) != Shape::Object) continue;
    kept = fmt::format(
        "each static argument, here a {}, as part of a key: make only the plain values that are "
        "needed static, and pass arrays as ordinary arguments",
        class_name(snapshot, users->to));
  }
  return fmt::format(
      "The caches are inside JAX. They keep {}. jax.clear_caches() frees what is there.", kept);
}

std::string native_entries(const Case& at) {
  const Snapshot& snapshot = at.snapshot;
  const std::string holder = at.container();
  const NodeId grad_fn = snapshot.follow(at.target, "grad_fn");
  if (at.edge.edges.parent == EdgeClassId::None && grad_fn != NodeId::None &&
      class_name(snapshot, grad_fn) == "ToCopyBackward0") {
    return "This is torch's own cache of the weights that autocast has cast. It is emptied when "
           "the "
           "outermost autocast block ends: enter one for each step, or pass cache_enabled=False.";
  }
  if (holder == "native memory") {
    return "Thread-local or other native memory holds them, as it does during a call that has not "
           "returned. If they stay, look for a cache in the library that last used them.";
  }
  if (at.edge.edges.parent == EdgeClassId::None) {
    return fmt::format(
        "{} is C or C++ data, and keeps them: have that code remove the entries, or empty it "
        "through the library's own API.",
        holder);
  }
  return fmt::format(
      "{} keeps them in C or C++ memory: remove the entries through its own API, or drop it.",
      holder);
}

std::string lost_count(const Snapshot& snapshot, const Finding& finding) {
  const NodeId sample = finding.traces.front().start;
  const Shape shape = snapshot.shape(sample);
  const bool may_be_native =
      shape == Shape::Tensor || shape == Shape::Storage || shape == Shape::Backward;
  return fmt::format(
      "Native code took a reference to {} {} and never released it. Look in the extension that was "
      "handed {} for a new reference, as from PySequence_GetItem, with no Py_DECREF{}. Python code "
      "cannot free {}.",
      finding.instances > 1 ? "each" : "this", class_name(snapshot, sample),
      finding.instances > 1 ? "them" : "it",
      may_be_native ? ", or for a C++ object that is never deleted" : "",
      finding.instances > 1 ? "them" : "it");
}

}  // namespace unpin::advice
