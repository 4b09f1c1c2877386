#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// The objects that fit a query in one way.
struct Hit {
  enum class By : uint8_t {
    Address,     // of an object, or inside a buffer
    Type,        // their class
    Name,        // of a variable, an attribute or a key that holds them
    Definition,  // of a function, a module or a class
  };

  By by = By::Type;
  uint32_t id = 0;  // a node, a class or a string, as `by` says
  std::string text;
  uint64_t objects = 0;
  uint64_t bytes = 0;  // of the buffers that they are, or are tensors over
  NodeId sample = NodeId::None;
};

struct SearchResult {
  std::vector<Hit> hits;  // whole names first, then the user's own, then by bytes
  uint64_t unlisted = 0;
};

/// `query` is an address, or a part of a name in any case.
SearchResult search(const Snapshot& snapshot, std::string_view query, size_t limit,
                    Progress& progress);

/// Ascending.
std::vector<NodeId> nodes_of(const Snapshot& snapshot, const Hit& hit, Progress& progress);

}  // namespace unpin
