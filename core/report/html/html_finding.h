#pragma once

#include "analysis/diagnosis/finding.h"
#include "report/html/html_text.h"

namespace unpin {

/// A finding's card: its traces, which need only the style sheet to be drawn, and its fixes with
/// their source. `svg` is Graphviz's picture of it, or empty.
Html finding_card(const Snapshot& snapshot, const Finding& finding, size_t number,
                  const std::string& svg);

/// The source around a line.
Html site_of(const Snapshot& snapshot, const Location& site);
Html diff_of(const Patch& patch);
Html trace_of(const Snapshot& snapshot, const Trace& trace);

Html verdict_badge(const Finding& finding);

/// The edges that a fix cuts.
Html labels_of(const Finding& finding, const Fix& fix);

}  // namespace unpin
