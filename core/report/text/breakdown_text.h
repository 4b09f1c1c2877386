#pragma once

#include <span>

#include "analysis/retention/breakdown.h"
#include "report/text/text_page.h"

// What the reports on a device's memory and on the host's share.
namespace unpin {

/// Wrapped, with a hanging indent.
void add_prose(Page& page, const std::string& text);

/// `changes` is empty, or has what to put after each line's amount.
void add_lines(Page& page, std::span<const BreakdownLine> lines,
               std::span<const std::string> changes = {});

void add_change(Page& page, const BreakdownChange& change);

}  // namespace unpin
