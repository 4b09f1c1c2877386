#include "analysis/diagnosis/libraries/stale_optimizer.h"

#include <fmt/format.h>

#include "base/text.h"

namespace unpin::libraries {
namespace {

constexpr Reason kStaleOptimizer{"stale optimizer", Role::Owner, EditKind::DropOwner,
                                 Suspicion::Always};

bool is_torch_optimizer(const Snapshot& snapshot, NodeId node) {
  return is_subclass(snapshot, snapshot.class_of[node], "torch", "Optimizer");
}

/// The first optimizer that a trace reaches by `edge` or after it.
NodeId optimizer_behind(const Snapshot& snapshot, const Finding& finding, const FixEdge& edge) {
  for (const Trace& trace : finding.traces) {
    const auto cut = std::ranges::find_if(trace.path, [&](const Hop& hop) {
      return hop.is_cut && snapshot.label_of[hop.edge] == snapshot.label_of[edge.sample];
    });
    const auto found = std::find_if(cut, trace.path.end(), [&](const Hop& hop) {
      return is_torch_optimizer(snapshot, hop.to);
    });
    if (found != trace.path.end()) return found->to;
  }
  return NodeId::None;
}

/// The buffer of each Parameter that the optimizer trains. A plain tensor, such as an image or a
/// master copy of a weight, is not expected to be in a model.
std::vector<NodeId> trained_buffers(const Snapshot& snapshot, NodeId optimizer) {
  std::vector<NodeId> buffers;
  const NodeId groups = snapshot.follow(optimizer, "param_groups");
  if (groups == NodeId::None) return buffers;
  for (const EdgeId group : snapshot.edges(groups)) {
    const NodeId parameters = value_under(snapshot, snapshot.target[group], "params");
    if (parameters == NodeId::None) continue;
    for (const EdgeId item : snapshot.edges(parameters)) {
      const NodeId tensor = snapshot.target[item];
      const Buffer* buffer = buffer_behind(snapshot, tensor);
      if (buffer != nullptr &&
          is_subclass(snapshot, snapshot.class_of[tensor], "torch", "Parameter"))
        buffers.push_back(buffer->node);
    }
  }
  return buffers;
}

/// The buffers that nothing could compute with: only optimizers, finished graphs and a shell's
/// history hold them.
std::vector<NodeId> orphans_among(RetentionGraph& retention, std::vector<NodeId> buffers) {
  if (buffers.empty()) return buffers;
  const Snapshot& snapshot = retention.snapshot();
  const Region region = retention.region_of(buffers);
  std::vector<Hold> holds = holds_as_captured(snapshot, region);
  for (size_t index = 0; index < region.links.size(); ++index) {
    const Link& link = region.links[index];
    const NodeId holder = snapshot.unfolded(region.nodes[link.from]);
    const bool is_optimizers = snapshot.label(link.edge).flags.has(LabelFlag::Part) &&
                               is_torch_optimizer(snapshot, holder);
    if (is_optimizers || is_grad_fn(snapshot, link.edge) ||
        (link.edge_class != EdgeClassId::None &&
         ask(&Library::is_history, snapshot, retention.classes()[link.edge_class], holder)))
      holds[index] = Hold::Cut;
  }
  const Liveness liveness = replay(snapshot, region, std::move(holds));
  std::erase_if(buffers,
                [&](NodeId node) { return is_rooted(liveness.life[region.index_of(node)]); });
  return buffers;
}

}  // namespace

std::optional<Evidence> suspect_stale_optimizer(RetentionGraph& retention, const Finding& finding,
                                                const FixEdge& edge) {
  const Snapshot& snapshot = retention.snapshot();
  if (!edge.is(reasons::kOwner)) return std::nullopt;
  const NodeId optimizer = optimizer_behind(snapshot, finding, edge);
  if (optimizer == NodeId::None) return std::nullopt;
  const std::vector<NodeId> buffers = trained_buffers(snapshot, optimizer);
  const std::vector<NodeId> orphans = orphans_among(retention, buffers);
  if (orphans.empty()) return std::nullopt;
  const bool is_whole = orphans.size() == buffers.size();
  // If only a layer was replaced, the model that is in use is no suspect, and nor is its trainer.
  const auto is_in_finding = [&](NodeId node) {
    return std::ranges::binary_search(finding.targets, node);
  };
  if (!is_whole && (snapshot.shown(snapshot.target[edge.sample]) != optimizer ||
                    std::ranges::none_of(orphans, is_in_finding)))
    return std::nullopt;
  return Evidence{
      &kStaleOptimizer, fix_weight::kKnownShape,
      fmt::format("No model has {} of the {} that the {} optimizer trains.",
                  is_whole ? "any" : format_count(orphans.size()),
                  counted(buffers.size(), "parameter"), class_name(snapshot, optimizer))};
}

std::optional<Remedy> remedy_for_stale_optimizer(const Edit& edit, const EdgeInFix& at) {
  // One that grows has a fault of its own, which the general advice is about.
  if (!at.edge.is(kStaleOptimizer) || at.finding.verdict == Verdict::Leak) return std::nullopt;
  if (!is_torch_optimizer(at.snapshot, at.target)) {
    return Remedy{edit.kind,
                  fmt::format("{} keeps an optimizer whose parameters belong to no model: make it "
                              "again with a new optimizer, or delete it.",
                              edit.reference)};
  }
  return Remedy{edit.kind,
                fmt::format("{} holds parameters that belong to no model, so its steps are lost. "
                            "If the model or a layer was made again, make the optimizer again "
                            "too; otherwise delete it.",
                            edit.reference)};
}

}  // namespace unpin::libraries
