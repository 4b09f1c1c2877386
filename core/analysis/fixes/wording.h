#pragma once

#include <string>

#include "analysis/diagnosis/edge_in_fix.h"

// The sentence for each kind of edit. It looks at the case at hand, so that it is true of it.
namespace unpin::advice {

/// For an edit that no library words.
std::string sentence_for(const Edit& edit, const EdgeInFix& at);

/// What must change before `node` can be weakly referenced; empty when it already can be.
std::string obstacle_to_weak_reference(const Snapshot& snapshot, NodeId node);

/// What the edges do not show, such as a thread that never ends; usually empty.
std::string root_cause(const Snapshot& snapshot, const Finding& finding);

/// For a Refcount finding, which has no edge.
std::string release_count(const Snapshot& snapshot, const Finding& finding);
/// The same, once a watched step has shown the call that takes the count.
std::string release_taken_count(const Snapshot& snapshot, const Finding& finding);

/// For a finding of native blocks.
std::string free_blocks(const Snapshot& snapshot, const Finding& finding);

/// What else to know before removing a container's entries; usually empty.
std::string caveats_on_entries(const EdgeInFix& at);

/// For an edit that makes each entry smaller: that the container goes on growing, if it does.
std::string growth_that_remains(const Edit& edit, const EdgeInFix& at);

std::string weaken_keys(const Edit& edit, const EdgeInFix& at);
std::string weaken_path_to_key(const Edit& edit, const EdgeInFix& at);
std::string cache_plain_values(const EdgeInFix& at);
std::string remove_entries(const Edit& edit, const EdgeInFix& at);
std::string remove_native_entries(const Edit& edit, const EdgeInFix& at);

}  // namespace unpin::advice
