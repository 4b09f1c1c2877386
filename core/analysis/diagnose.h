#pragma once

#include <functional>

#include "analysis/diagnosis/leaks.h"

// From a snapshot to finished findings, with their edits, advice and known leaks. Every verb and
// the viewer come through here.
namespace unpin {

/// Changes the findings of one snapshot by what other snapshots have shown, before advice is
/// worded.
using Revision = std::function<void(std::vector<Finding>&)>;

LeakReport diagnose(RetentionGraph& retention, const LeakOptions& options,
                    const Revision& revise = {});
LeakReport diagnose(const Snapshot& snapshot, const LeakOptions& options, Progress& progress);

/// For a question about particular nodes, which `group_by_holders` has grouped.
Finding diagnose_group(RetentionGraph& retention, const HolderGroup& group);

}  // namespace unpin
