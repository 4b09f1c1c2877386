#pragma once

#include <span>
#include <string>

#include "analysis/diagnosis/finding.h"

// How holders are named to a reader. JSON and suppressions have the exact labels instead.
namespace unpin {

/// `text`, with `[…]` for each run of three or more `[*]`.
std::string fold_subscripts(std::string_view text);

/// "A", "A and B" or "A, B and C". Beyond `most` names, the rest are counted: "A and 20 other
/// holders".
std::string list_of_holders(std::span<const std::string> labels, size_t most);

/// What holds memory that no change to Python code can let go of.
std::string_view holder_without_edges(Kind kind, HolderGroup::Rest rest);

/// The holders that a finding's first fix names, in a few words.
std::string brief_holder_of(const Finding& finding);

}  // namespace unpin
