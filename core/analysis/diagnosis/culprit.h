#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/reason.h"
#include "analysis/retention/edge_classes.h"

namespace unpin {

/// What one inspector has to say of one edge.
struct Evidence {
  const Reason* reason = nullptr;  // null for a sign that only adds to the edge's weight
  int weight = 0;                  // for cutting it; negative is against
  std::string sentence;
};

/// A class of edges to cut, and why.
struct Culprit {
  EdgeClassId edges = EdgeClassId::None;
  const Reason* reason = &reasons::kOwnData;
  std::vector<Evidence> evidence;  // what decided it comes first; empty until it is ranked

  bool is(const Reason& other) const { return reason == &other; }
  bool is_same_as(const Culprit& other) const {
    return edges == other.edges && reason == other.reason;
  }
};

inline Cut cut_of(std::span<const Culprit> culprits) {
  Cut cut;
  for (const Culprit& culprit : culprits) cut.push_back(culprit.edges);
  return cut;
}

}  // namespace unpin
