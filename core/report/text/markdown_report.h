#pragma once

#include <string>

#include "report/selection.h"

// Markdown for a bug report. Names from the target cannot act as markup, and files are named
// without the folders of the reporter's machine.
namespace unpin {

/// One finding, with its traces as text.
std::string to_markdown(const Snapshot& snapshot, const Finding& finding);

/// A whole report, with a Mermaid graph for each finding.
std::string to_markdown(const Selection& selection);

/// A fix's heading and its edges, as one line.
std::string markdown_heading_of(size_t number, const Fix& fix);

/// "Python 3.12.3, torch 2.11.0".
std::string versions_of(const ProcessInfo& process);

}  // namespace unpin
