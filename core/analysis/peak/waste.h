#pragma once

#include <functional>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// Why memory is held for nothing. Of two that free the same bytes, the earlier is preferred.
enum class WasteKind : uint8_t {
  UnusedGraph,     // saved for a backward pass that never comes
  StaleGradients,  // the last step's, kept through the forward pass
  FailedAttempt,   // in the frames of the exception that is being handled
  Unread,          // in a variable that is not read again
  LastRound,       // in a variable that the running round of its loop has yet to replace
  Original,        // not read again, now that there is a copy of another type
  ViewedBase,      // behind a small view
};

std::string_view to_string(WasteKind kind);

/// How far an edit can be trusted, from the most down.
enum class Editing : uint8_t { Safe, NeedsTrial, ByHand };

/// One change to the program, which lets go of some references sooner.
struct Waste {
  WasteKind kind = WasteKind::Unread;
  /// What its edit needs: the variable's kind and name, and the sites, as each finder says.
  FixEdge edge;
  std::string advice;
  Editing editing = Editing::Safe;
  bool is_guess = false;  // code that unpin cannot see may need it

  std::vector<EdgeId> cut;
  uint64_t kept_bytes = 0;  // of a copy that takes the place of each buffer
  /// The first time that `block` need not live to see. `youngest` is the last of those that go.
  std::function<uint32_t(uint32_t block, uint32_t youngest)> time_for;
};

}  // namespace unpin
