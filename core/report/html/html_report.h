#pragma once

#include <string>

#include "analysis/host/host_report.h"
#include "analysis/peak/peak_report.h"
#include "analysis/queries/buffer_list.h"
#include "base/progress.h"
#include "report/selection.h"

namespace unpin {

/// One page that loads nothing and runs no script. Graphviz adds graphs to it, if it is there.
std::string to_html(const Selection& selection, const BufferList& buffers,
                    const std::optional<HostReport>& host, const std::optional<PeakReport>& peak,
                    Progress& progress);

}  // namespace unpin
