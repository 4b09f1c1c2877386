#pragma once

#include <vector>

#include "analysis/diagnosis/candidate.h"

namespace unpin {

/// A cut that has been tested on the graph, and frees what a finding has leaked.
struct Proposal {
  std::vector<Culprit> culprits;
  /// Holders that must go too for the bytes to be freed now, but that add nothing themselves.
  std::vector<Culprit> replaced;
  /// It is the cut that the finding was grouped by, or a narrower form of that.
  bool is_first_choice = false;
  int weight = 0;

  std::vector<Culprit> all() const {
    std::vector<Culprit> both = culprits;
    both.insert(both.end(), replaced.begin(), replaced.end());
    return both;
  }
};

/// The finding's own fixes, then the cuts that its cycles and its steps suggest.
std::vector<Proposal> propose_fixes(Suspects& suspects);

}  // namespace unpin
