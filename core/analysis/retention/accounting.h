#pragma once

#include "analysis/retention/retention_graph.h"

namespace unpin {

/// How much of a snapshot its edges explain.
struct Accounting {
  uint64_t references = 0;  // that objects count, roots aside
  uint64_t explained_references = 0;
  uint64_t inferred_references = 0;  // of the explained ones, those found by a search
  uint64_t lost_references = 0;      // of the others, those that nothing points at
  uint64_t bytes = 0;
  uint64_t explained_bytes =
      0;  // with a way from a root, a native holder, a cycle or a leaked count
};

Accounting account_for(const RetentionGraph& retention);

}  // namespace unpin
