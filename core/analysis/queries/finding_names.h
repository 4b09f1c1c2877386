#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/diagnosis/leaks.h"
#include "analysis/diagnosis/signature.h"
#include "base/result.h"

// What a user may call a finding: 1, #1, or its signature.
namespace unpin {

std::optional<uint64_t> number_in(std::string_view name);

/// In the report that `options` gives, or among those that it folds away.
Result<Finding> finding_called(const Snapshot& snapshot, std::string_view name, LeakOptions options,
                               Progress& progress);

/// `names`, with the labels of its first fix in the place of each #1 or signature.
Result<std::vector<std::string>> with_fixes_spelt_out(const Snapshot& snapshot,
                                                      std::span<const std::string> names,
                                                      Progress& progress);

}  // namespace unpin
