#include "analysis/diagnosis/inspector.h"

// A closure keeps all that it captures for as long as the function object lives.
namespace unpin::inspectors {
namespace {

constexpr Reason kOwnClosure = known_shape("own closure", EditKind::ClearOwnClosure);

std::optional<Culprit> capturing_link(const PathLink& at) {
  if (at.edges.kind != LabelKind::Capture) return std::nullopt;
  return Culprit{at.link.edge_class, &reasons::kCapture};
}

/// Capturing less is better than breaking the cycle when it costs nothing, or when the cycle is in
/// a library and the closure is no part of it.
std::optional<Nomination> capture_off_cycle(const Path& path) {
  std::optional<size_t> innermost;
  for (size_t step = 0; step < path.steps.size(); ++step) {
    if (path.steps[step].is(reasons::kCapture)) innermost = step;
  }
  if (!innermost) return std::nullopt;
  const auto because = [&](const char* sentence) {
    return Nomination{*innermost, {&reasons::kCapture, path_weight::kLikely, sentence}};
  };
  if (path.cycle_break == nullptr) return because("It leads out of a cycle that cannot be broken.");
  if (path.source(*innermost).identity_only)
    return because("The closure only compares the identity of what it captures.");
  const EdgeClassId on_cycle = path.cycle_break->edges;
  if (path.retention.source_facts(on_cycle).in_user_code ||
      path.edges(*innermost).scope == path.retention.classes()[on_cycle].scope)
    return std::nullopt;
  return because("The closure hangs off a cycle that is in a library.");
}

std::optional<Evidence> capture_on_cycle(const CycleEdges& at) {
  if (at.edges.kind != LabelKind::Capture) return std::nullopt;
  if (at.target_shape() == Shape::Function || at.target_shape() == Shape::Cache)
    return Evidence{&kOwnClosure, kSureOnCycle, "A function is captured by its own closure."};
  return Evidence{&reasons::kCapture, kSureOnCycle, "A closure captures an object that holds it."};
}

}  // namespace

const Inspector kClosure{
    .on_link = capturing_link, .on_dead_path = capture_off_cycle, .on_cycle = capture_on_cycle};

}  // namespace unpin::inspectors
