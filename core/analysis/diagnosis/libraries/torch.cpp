#include <fmt/format.h>

#include "analysis/diagnosis/libraries/library.h"
#include "analysis/diagnosis/libraries/stale_optimizer.h"
#include "analysis/diagnosis/sites.h"

// PyTorch: autograd graphs, hooks, autocast and torch.compile.
namespace unpin::libraries {
namespace {

/// The dicts in which modules, tensors, autograd nodes and optimizers keep their hooks.
bool is_hook_table_name(std::string_view name) {
  constexpr auto kTables = std::to_array<std::string_view>(
      {"_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks",
       "_pre_hooks", "_post_hooks", "_post_accumulate_grad_hooks", "_state_dict_hooks",
       "_state_dict_pre_hooks", "_load_state_dict_pre_hooks", "_load_state_dict_post_hooks",
       "_global_forward_hooks", "_global_forward_pre_hooks", "_global_backward_hooks",
       "_global_backward_pre_hooks", "_optimizer_step_pre_hooks", "_optimizer_step_post_hooks",
       "_global_optimizer_pre_hooks", "_global_optimizer_post_hooks"});
  return std::ranges::count(kTables, name) != 0;
}

bool are_hooks(const Snapshot& snapshot, const EdgeClass& edges) {
  const auto is_torchs = [&](std::string_view type) {
    return is_subclass(snapshot, edges.top.holder, "torch", type);
  };
  return edges.is_entries() && is_hook_table_name(snapshot.strings[edges.container_name]) &&
         (edges.origin != Origin::User || edges.top.kind == LabelKind::Fixed ||
          is_torchs("Module") || is_torchs("Optimizer") || is_torchs("Tensor"));
}

bool is_hook_table(const EdgeInFix& at) { return are_hooks(at.snapshot, at.edge.edges); }

/// "The hook clear_cache", or "A hook" if it has no Python function.
std::string hook_in(const EdgeInFix& at) {
  const std::string_view name = function_name(at.snapshot, at.target);
  return name.empty() ? "A hook" : "The hook " + std::string(name);
}

std::optional<Remedy> remedy_for_hook(const Edit& edit, const EdgeInFix& at) {
  if (removes_entries(edit.kind) && is_hook_table(at)) {
    return Remedy{EditKind::CallLibrary,
                  hook_in(at) +
                      " stays until it is removed: keep the handle that registering it returned, "
                      "and call handle.remove()."};
  }
  if (edit.kind == EditKind::WeakenCallable && is_hook_table(at)) {
    const bool is_passed_owner = at.snapshot.strings[at.edge.edges.top.name] != "_backward_hooks" &&
                                 at.edge.edges.top.kind != LabelKind::Fixed;
    return Remedy{
        EditKind::PassAsArguments,
        hook_in(at) +
            (is_passed_owner
                 ? " holds the object that it is registered on: register a plain function, "
                   "which is passed that object."
                 : " holds an object that leads back to its graph: give it a weakref.ref of that "
                   "object, and have it do nothing once the object is gone.")};
  }
  if (edit.kind == EditKind::CaptureLess && at.is_dead() &&
      at.snapshot.shape(at.target) == Shape::Tensor && at.passes(is_hook_table_name)) {
    return Remedy{
        EditKind::Detach,
        fmt::format("The hook {1} holds {0}, whose graph holds the hook: capture "
                    "{0}.detach(), or remove the hook through its handle once it has run.",
                    edit.variable, edit.function)};
  }
  return std::nullopt;
}

std::string how_to_detach(const Edit& edit, const EdgeInFix& at) {
  if (at.finding.verdict == Verdict::Held) {
    return "An autograd graph keeps the tensors that it saved. backward() frees those; if none is "
           "to come, or a state is carried from step to step, keep x.detach(), or compute it under "
           "torch.no_grad().";
  }
  return fmt::format(
      "{} keeps the autograd graph behind its tensor{}, with all that the graph saved: store "
      "x.detach(), or x.item() for a number.",
      edit.container, at.edge.edges.is_entries() ? "s" : "");
}

/// Autocast's cache is a variable of C++, and is known by holding the results of casts.
bool holds_autocasts(const EdgeInFix& at) {
  const NodeId grad_fn = at.snapshot.follow(at.target, "grad_fn");
  return at.edge.edges.parent == EdgeClassId::None && grad_fn != NodeId::None &&
         class_name(at.snapshot, grad_fn) == "ToCopyBackward0";
}

bool saves_own_output(const EdgeInFix& at) {
  return at.snapshot.follow(at.target, "_saved_result") == at.holder;
}

std::optional<Remedy> torch_remedy(const Edit& edit, const EdgeInFix& at) {
  if (edit.kind == EditKind::ClearGrad ||
      (edit.kind == EditKind::Detach && edit.variable == "grad")) {
    return Remedy{
        EditKind::ClearGrad,
        "backward(create_graph=True) gives .grad a graph that leads back to its own "
        "tensor: set x.grad = None once it is used, or call torch.autograd.grad instead."};
  }
  if (edit.kind == EditKind::Detach) return Remedy{edit.kind, how_to_detach(edit, at)};
  if (edit.kind == EditKind::WriteWithoutGraph && saves_own_output(at)) {
    return Remedy{
        EditKind::Detach,
        fmt::format("{} has saved its own result with that result's graph, which only a "
                    "pack hook of saved_tensors_hooks does: have the hook return x.detach().",
                    class_name(at.snapshot, at.target))};
  }
  if (edit.kind == EditKind::WriteWithoutGraph) {
    return Remedy{
        edit.kind,
        fmt::format("An in-place operation ({}) made this tensor depend on a result that had saved "
                    "the tensor, or a view of it: do the writes under torch.no_grad(), or build a "
                    "new tensor, as with torch.stack.",
                    class_name(at.snapshot, at.target))};
  }
  if (edit.kind == EditKind::SaveForBackward) {
    return Remedy{edit.kind,
                  fmt::format("ctx.{} leads back to ctx through a grad_fn: pass tensors to "
                              "ctx.save_for_backward, and read ctx.saved_tensors in backward.",
                              edit.variable)};
  }
  if (edit.kind == EditKind::ClearCompilerCaches && edit.variable == kTorchCompileCaches) {
    return Remedy{
        edit.kind,
        "The caches are inside torch.compile, which keeps what it compiled, and all that "
        "this holds, for as long as the function's code lives: compile once and reuse it, "
        "pass tensors as arguments, or call torch.compiler.reset()."};
  }
  if (edit.kind == EditKind::RemoveNativeEntries && holds_autocasts(at)) {
    return Remedy{EditKind::CallLibrary,
                  "This is torch's own cache of the weights that autocast has cast. It is emptied "
                  "when the outermost autocast block ends: enter one for each step, or pass "
                  "cache_enabled=False."};
  }
  if (std::optional<Remedy> remedy = remedy_for_stale_optimizer(edit, at)) return remedy;
  return remedy_for_hook(edit, at);
}

std::string_view backward_call(const Snapshot& snapshot, const EdgeClass& edges,
                               const SourceFacts& /*source*/) {
  const bool is_grad =
      edges.holder_shape == Shape::Tensor && snapshot.strings[edges.name] == "grad" && edges.part;
  return is_grad ? "backward" : "";
}

/// A tensor's == is elementwise, which breaks weakref.WeakKeyDictionary.
std::string_view weak_tensor_dict(const Snapshot& snapshot, NodeId key) {
  return snapshot.shape(key) == Shape::Tensor ? "torch.utils.weak.WeakTensorKeyDictionary" : "";
}

bool is_weak_id_dict(const Snapshot& snapshot, NodeId node) {
  return is_subclass(snapshot, snapshot.class_of[node], "torch", "WeakIdKeyDictionary");
}

}  // namespace

const Library kTorch{.remedy = torch_remedy,
                     .suspect_edge = suspect_stale_optimizer,
                     .storing_call = backward_call,
                     .weak_dict = weak_tensor_dict,
                     .is_registry = are_hooks,
                     .is_weak_container = is_weak_id_dict};

}  // namespace unpin::libraries
