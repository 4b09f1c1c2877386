#pragma once

#include <vector>

#include "analysis/diagnosis/finding.h"

namespace unpin {

/// Makes one finding of the leaks that one fix ends. They differ only in what else held them at the
/// moment, such as garbage that the collector had yet to free.
void merge_by_fix(RetentionGraph& retention, std::vector<Finding>& findings);

}  // namespace unpin
