#include "analysis/diagnosis/candidate.h"
#include "analysis/diagnosis/inspector.h"

// A tracing compiler keeps each trace, and a trace keeps the tensors that it read.
namespace unpin::inspectors {
namespace {

constexpr Reason kTraceCapture =
    known_shape("trace's capture", EditKind::PassAsArguments, Suspicion::IfManyBuffers);

std::optional<Culprit> link_from_trace(const PathLink& at) {
  if (at.edges.native && at.edges.name != StringId::Empty)
    return Culprit{at.link.edge_class, &reasons::kCompilerCache};
  if (at.edges.holder_shape == Shape::Graph &&
      at.snapshot.strings[at.edges.name] == kCapturedInputs)
    return Culprit{at.link.edge_class, &kTraceCapture};
  return std::nullopt;
}

std::optional<Nomination> cache_on_path(const Path& path) {
  const auto found = std::ranges::find_if(path.steps, [](const PathStep& step) {
    return step.is(kTraceCapture) || step.is(reasons::kCompilerCache);
  });
  if (found == path.steps.end()) return std::nullopt;
  const size_t cache = found - path.steps.begin();
  // If a registry keeps the cache alive, emptying the cache would not stop the growth.
  const std::optional<Nomination> registry = kRegistry.on_live_path(path);
  if (registry && registry->step < cache &&
      path.steps[registry->step].is(*registry->evidence.reason))
    return std::nullopt;
  for (size_t step = cache; step < path.steps.size(); ++step) {
    if (path.steps[step].is(reasons::kCapture) && path.source(step).in_user_code) {
      return Nomination{step,
                        {&reasons::kCapture, path_weight::kLikely,
                         "This capture brought the buffers into a cache of traces."}};
    }
  }
  return Nomination{
      cache, {found->reason, path_weight::kLikely, "It is a cache of traced or compiled code."}};
}

std::optional<Nomination> dead_trace(const Path& path) {
  const std::optional<size_t> step = path.find(kTraceCapture);
  if (!step) return std::nullopt;
  return Nomination{*step,
                    {&kTraceCapture, path_weight::kCertain,
                     "A traced graph is always a cycle, and this is what it captured."}};
}

/// The container of the traces gains entries too, but it is meant to.
std::optional<Evidence> capture_of_trace(const Candidate& at) {
  if (!at.culprit.is(kTraceCapture) || at.is_dead()) return std::nullopt;
  return Evidence{.weight = fix_weight::kKnownShape,
                  .sentence = "A compiler keeps each trace, with what the trace captured."};
}

}  // namespace

const Inspector kTraceCache{.on_link = link_from_trace,
                            .on_live_path = cache_on_path,
                            .on_dead_path = dead_trace,
                            .on_candidate = capture_of_trace};

}  // namespace unpin::inspectors
