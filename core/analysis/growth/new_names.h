#pragma once

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// The finding for values that the program stores under ever new names, such as `output_0` and
/// `output_1`. Nothing unless several of `values` are held so.
std::optional<Finding> blame_new_names(RetentionGraph& retention, std::span<const NodeId> values);

}  // namespace unpin
