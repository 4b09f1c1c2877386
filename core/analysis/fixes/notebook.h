#pragma once

#include <string>

#include "analysis/diagnosis/finding.h"

// IPython keeps each result that a cell shows, and the last error, under a dozen names.
namespace unpin::advice {

/// How to make IPython let go; empty unless `fix` cuts its history.
std::string notebook_history(const Fix& fix);

/// Whether that advice covers this edge, if there is any.
bool is_notebook_history(const FixEdge& edge);

}  // namespace unpin::advice
