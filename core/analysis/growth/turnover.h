#pragma once

#include "analysis/growth/series.h"

namespace unpin {

/// Whether the steps show a finding, which has its growth, to be the working memory of calls: their
/// local variables hold it, and it comes and goes with no sign of piling up.
bool turns_over_in_calls(const Series& series, const Finding& finding);

}  // namespace unpin
