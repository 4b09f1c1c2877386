#include "analysis/peak/model_parts.h"

namespace unpin {

ModelParts::ModelParts(const PeakMoment& peak) : snapshot_(peak.snapshot) {
  const Instances parameters(snapshot_, {{"torch.nn.parameter", "Parameter"}});
  const Instances modules(snapshot_, {{"torch.nn.modules.module", "Module"}});
  const Instances optimizers(snapshot_, {{"torch.optim.optimizer", "Optimizer"}});
  for (const Link& link : peak.region.links) {
    const NodeId holder = snapshot_.unfolded(peak.region.nodes[link.from]);
    const Label& label = snapshot_.label(link.edge);
    if (modules.contains(holder) && label.kind == LabelKind::Attribute &&
        label.flags.has(LabelFlag::Part))
      owners_.try_emplace(peak.region.nodes[link.to], holder);
  }
  for (const Tensor& tensor : snapshot_.tensors) {
    if (parameters.contains(tensor.node)) add(tensor.node, "parameters", tensor.node);
    add(snapshot_.follow(tensor.node, "grad"), "gradients", tensor.node);
  }
  for (const NodeId node : peak.region.nodes) {
    if (optimizers.contains(node)) add_state(node);
  }
  for (const auto& [edge, buffer] : saved_buffers(peak))
    add(buffer, "saved activations", NodeId::None);
}

void ModelParts::add(NodeId tensor, std::string_view role, NodeId parameter) {
  const Buffer* buffer = tensor == NodeId::None ? nullptr : buffer_behind(snapshot_, tensor);
  if (buffer == nullptr) return;
  Part& part = parts_.try_emplace(buffer->node, Part{role, parameter}).first->second;
  part.is_shared |= part.role == role && part.parameter != parameter;
}

void ModelParts::add_state(NodeId optimizer) {
  const NodeId state = snapshot_.follow(optimizer, "state");
  if (state == NodeId::None) return;
  for (const EdgeId entry : snapshot_.edges(state)) {
    if (snapshot_.label(entry).kind != LabelKind::Value) continue;
    for (const EdgeId field : snapshot_.edges(snapshot_.target[entry])) {
      add(snapshot_.target[field], "optimizer state", snapshot_.key_of(entry));
      // L-BFGS keeps lists.
      if (snapshot_.shape(snapshot_.target[field]) != Shape::List) continue;
      for (const EdgeId item : snapshot_.edges(snapshot_.target[field]))
        add(snapshot_.target[item], "optimizer state", NodeId::None);
    }
  }
}

std::string_view ModelParts::role_of(NodeId buffer) const {
  const auto found = parts_.find(buffer);
  return found == parts_.end() ? std::string_view() : found->second.role;
}

std::string_view ModelParts::module_with(const Part& part) const {
  constexpr int kDeepestModel = 64;
  std::string_view found;
  auto owner = owners_.find(part.parameter);
  for (int depth = 0; owner != owners_.end() && depth < kDeepestModel; ++depth) {
    const NodeId module = owner->second;
    const std::string_view name = without_locals(class_name(snapshot_, module));
    if (!part.is_shared && package_of(snapshot_, snapshot_.class_of[module]) != "torch")
      return name;
    if (found.empty() || part.is_shared) found = name;
    owner = owners_.find(module);
  }
  return found;
}

std::string_view ModelParts::module_of(const TimedBlock& block) const {
  if (const auto part = parts_.find(block.buffer);
      part != parts_.end() && part->second.parameter != NodeId::None)
    return module_with(part->second);
  std::string_view innermost;
  for (StackId id = block.allocated_on; id != StackId::None; id = snapshot_.stacks[id].caller) {
    if (snapshot_.stacks[id].scope == ScopeId::None) continue;
    const Scope& scope = snapshot_.scopes[snapshot_.stacks[id].scope];
    const std::string_view name = without_locals(snapshot_.strings[scope.name]);
    const size_t dot = name.rfind('.');
    if (dot == std::string_view::npos || name.substr(dot + 1) != "forward") continue;
    if (package_of_file(snapshot_.strings[scope.file]) != "torch") return name.substr(0, dot);
    if (innermost.empty()) innermost = name.substr(0, dot);
  }
  return innermost;
}

}  // namespace unpin
