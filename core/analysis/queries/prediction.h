#pragma once

#include <map>
#include <span>
#include <string>

#include "analysis/queries/what_if.h"

namespace unpin {

/// A class of edges, in terms that hold for every RetentionGraph of one snapshot.
struct EdgeName {
  EdgeName(const Snapshot& snapshot, const EdgeClass& edges);

  std::string label;
  std::string identity;
  uint32_t line = 0;  // tells two lambdas of one function apart

  bool operator==(const EdgeName& other) const {
    return line == other.line && identity == other.identity;
  }
};

struct Prediction {
  WhatIfReport report;
  std::map<NodeId, Life> released;  // the watched nodes that would go, and how
};

/// What cutting the edges would free. A name that `retention` does not know leads to none of its
/// nodes.
Prediction predict(RetentionGraph& retention, std::span<const EdgeName> names,
                   std::span<const NodeId> watched);

}  // namespace unpin
