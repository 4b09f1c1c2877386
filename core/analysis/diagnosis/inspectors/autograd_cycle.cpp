#include "analysis/diagnosis/inspector.h"

// A tensor that leads back to itself through an autograd graph.
namespace unpin::inspectors {
namespace {

constexpr Reason kGradGraph = known_shape("graph of a gradient", EditKind::ClearGrad);
constexpr Reason kContextOutput = known_shape("output on ctx", EditKind::SaveForBackward);

std::optional<Evidence> autograd_on_cycle(const CycleEdges& at) {
  if (at.edges.holder_shape == Shape::Tensor && at.name() == "grad" &&
      at.snapshot.follow(at.target(), "grad_fn") != NodeId::None)
    return Evidence{&kGradGraph, kSureOnCycle, "The gradient has an autograd graph of its own."};
  if (at.edges.holder_shape == Shape::Backward && at.edges.kind == LabelKind::Attribute)
    return Evidence{&kContextOutput, kSureOnCycle, "It is an attribute of an autograd node."};
  return std::nullopt;
}

}  // namespace

const Inspector kAutogradCycle{.on_cycle = autograd_on_cycle};

}  // namespace unpin::inspectors
