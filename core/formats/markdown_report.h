#pragma once

#include <string>

#include "analysis/finding.h"

namespace unpin {

/// A finding for a bug report. Names from the target cannot act as markup, and files are named
/// without the folders of the reporter's machine.
std::string to_markdown(const Snapshot& snapshot, const Finding& finding);

/// "Python 3.12.3, torch 2.11.0".
std::string versions_of(const ProcessInfo& process);

}  // namespace unpin
