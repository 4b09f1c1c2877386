#pragma once

#include "analysis/diagnosis/libraries/library.h"

// An optimizer that has outlived its model, as when a notebook's cell makes the model again.
namespace unpin::libraries {

std::optional<Evidence> suspect_stale_optimizer(RetentionGraph& retention, const Finding& finding,
                                                const FixEdge& edge);
std::optional<Remedy> remedy_for_stale_optimizer(const Edit& edit, const EdgeInFix& at);

}  // namespace unpin::libraries
