#pragma once

#include <filesystem>
#include <string>

#include "report/selection.h"

namespace unpin {

/// A SARIF 2.1.0 log with a result for each finding. Files under `root` are named relative to it,
/// so that a code host can link them.
std::string to_sarif(const Selection& selection, const std::filesystem::path& root,
                     std::string_view version);

}  // namespace unpin
