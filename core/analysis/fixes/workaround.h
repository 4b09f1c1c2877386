#pragma once

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// The library whose code makes the edges of the first fix, with what its users can do meanwhile.
/// Nothing if the code is the user's, or if the library only keeps what it was asked to. The fixes
/// must have their edits.
std::optional<LibraryFault> fault_in_library(const Snapshot& snapshot, const Finding& finding);

}  // namespace unpin
