#include "analysis/diagnosis/inspector.h"

// A function needs its locals, except those that a suspended frame will never read again.
namespace unpin::inspectors {
namespace {

constexpr Reason kSpentLocal = known_shape("spent local", EditKind::DeleteLocal);

std::optional<Culprit> spent_link(const PathLink& at) {
  if (!at.snapshot.label(at.link.edge).flags.has(LabelFlag::Spent)) return std::nullopt;
  return Culprit{at.link.edge_class, &kSpentLocal};
}

std::optional<Nomination> spent_local_on_path(const Path& path) {
  const std::optional<size_t> step = path.find(kSpentLocal);
  if (!step) return std::nullopt;
  return Nomination{*step,
                    {&kSpentLocal, path_weight::kCertain,
                     "Its frame is suspended, and the code ahead never reads it."}};
}

std::optional<Evidence> local_on_cycle(const CycleEdges& at) {
  if (at.edges.kind != LabelKind::Local) return std::nullopt;
  return Evidence{&reasons::kCycleEdge, -kSureOnCycle, "It is a local that its function needs."};
}

}  // namespace

const Inspector kLocalVariable{
    .on_link = spent_link, .on_live_path = spent_local_on_path, .on_cycle = local_on_cycle};

}  // namespace unpin::inspectors
