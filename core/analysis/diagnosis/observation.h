#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/retention/ages.h"
#include "analysis/retention/retention_graph.h"

namespace unpin {

/// What a watched step showed of a class of edges.
struct Observation {
  std::vector<Location> sites;   // the statement that made most of them, then calls that led to it
  Location statement;            // the first of them
  std::string function;          // that has the statement
  bool is_users = false;         // whether the store itself is in the user's code
  std::string method_of_target;  // that was running at the store, if one was
  StoreKind kind = StoreKind::Stored;
  uint64_t times = 0;
  uint32_t order = 0;  // of the last such store
};

/// What the earlier steps of a series have shown.
struct Hindsight {
  Ages ages;
  std::map<std::string, Observation> observations;  // by the identity of the edges
};

/// From the stores of the class's links in `region`, or else of the entries inside its entries.
std::optional<Observation> observe(const RetentionGraph& retention, const Region& region,
                                   EdgeClassId id);
/// From the stores of one container's entries, which may be in no region.
std::optional<Observation> observe_entries(const RetentionGraph& retention, const EdgeClass& edges,
                                           NodeId container);

}  // namespace unpin
