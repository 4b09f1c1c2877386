#pragma once

#include <compare>
#include <vector>

#include "analysis/retention/edge_classes.h"

namespace unpin {

/// Why a class of edges is the one to cut. Each has a rule in advice/.
enum class Reason : uint8_t {
  // Shapes that are known to leak.
  KeyedDict,
  CacheKey,
  ValueHoldsKey,
  Capture,
  OwnClosure,
  BackPointer,
  BoundCallable,
  StoredException,
  Traceback,
  SpentLocal,
  SmallView,
  KeepsGraph,
  ContextOutput,
  GradGraph,
  TraceCapture,
  JitCache,
  Chain,
  // Entries of a long-lived container.
  Entries,
  // Ordinary references.
  CycleEdge,
  Owner,
  OwnData,
};

constexpr bool is_known_shape(Reason reason) { return reason < Reason::Entries; }

struct Culprit {
  EdgeClassId edges;
  Reason reason;
  auto operator<=>(const Culprit&) const = default;
};

inline Cut cut_of(std::span<const Culprit> culprits) {
  Cut cut;
  for (const Culprit& culprit : culprits) cut.push_back(culprit.edges);
  return cut;
}

}  // namespace unpin
