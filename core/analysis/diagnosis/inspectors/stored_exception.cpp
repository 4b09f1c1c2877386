#include "analysis/diagnosis/candidate.h"
#include "analysis/diagnosis/inspector.h"

// An exception holds its traceback, which holds frames with all their locals.
namespace unpin::inspectors {
namespace {

constexpr Reason kException = known_shape("exception", EditKind::DropException);
constexpr Reason kTraceback = known_shape("exception's traceback", EditKind::DropTraceback);

std::optional<Culprit> link_to_traceback(const PathLink& at) {
  if (at.snapshot.shape(at.simulation.region.nodes[at.link.to]) != Shape::Traceback)
    return std::nullopt;
  return Culprit{at.link.edge_class, &kTraceback};
}

std::optional<Nomination> traceback_on_path(const Path& path) {
  const std::optional<size_t> step = path.find(kTraceback);
  if (!step) return std::nullopt;
  return Nomination{
      *step,
      {&kTraceback, path_weight::kCertain, "It holds a traceback whose frames hold the buffers."}};
}

std::optional<Evidence> exception_on_cycle(const CycleEdges& at) {
  // The place that stores an exception is easier to change than the exception's own fields.
  const int weight = at.edges.holder_shape == Shape::Exception ? kSureOnCycle - 1 : kSureOnCycle;
  switch (at.target_shape()) {
    case Shape::Exception: return Evidence{&kException, weight, "It holds an exception."};
    case Shape::Frame: return Evidence{&kException, weight, "It holds a frame."};
    case Shape::Traceback: return Evidence{&kTraceback, weight, "It holds a traceback."};
    default: return std::nullopt;
  }
}

/// Frames hold every object that their calls had, so most back-pointers on such a cycle are not at
/// fault.
std::optional<Evidence> exception_as_candidate(const Candidate& at) {
  if (!at.facts.is_on_cycle || !(at.culprit.is(kException) || at.culprit.is(kTraceback)))
    return std::nullopt;
  const bool is_own_field = at.edges.holder_shape == Shape::Exception;
  return Evidence{.weight = fix_weight::kKnownShape + (is_own_field ? 0 : fix_weight::kNeeded),
                  .sentence = "The cycle runs through the frames of a traceback."};
}

}  // namespace

const Inspector kStoredException{.on_link = link_to_traceback,
                                 .on_live_path = traceback_on_path,
                                 .on_cycle = exception_on_cycle,
                                 .on_candidate = exception_as_candidate};

}  // namespace unpin::inspectors
