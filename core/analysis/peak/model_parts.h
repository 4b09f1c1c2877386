#pragma once

#include "analysis/peak/finders.h"

namespace unpin {

/// What each buffer is to PyTorch's models and optimizers.
class ModelParts {
 public:
  explicit ModelParts(const PeakMoment& peak);

  /// "parameters", "gradients", "optimizer state" or "saved activations"; else empty.
  std::string_view role_of(NodeId buffer) const;
  /// The class of the module that has the parameter, or whose forward pass allocated the block;
  /// else empty. A class of torch.nn stands only if no other is around it.
  std::string_view module_of(const TimedBlock& block) const;

 private:
  struct Part {
    std::string_view role;
    NodeId parameter = NodeId::None;
    bool is_shared = false;  // by several parameters, as a mapped file of weights is
  };

  void add(NodeId tensor, std::string_view role, NodeId parameter);
  void add_state(NodeId optimizer);
  std::string_view module_with(const Part& part) const;

  const Snapshot& snapshot_;
  absl::flat_hash_map<NodeId, Part> parts_;
  absl::flat_hash_map<NodeId, NodeId> owners_;  // of parameters and of modules
};

}  // namespace unpin
