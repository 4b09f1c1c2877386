#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"
#include "base/result.h"

namespace unpin {

/// The path of `unpin-viewer`: beside this program or plugin, or else on the PATH.
Result<std::string> find_viewer();

/// Refuses a missing, foreign or damaged file without unpacking it.
Result<> check_snapshot_file(const std::string& path);

/// Starts the viewer, with `snapshot` as the file "-", and returns its process id as
/// soon as it has reached the display. It is no child of ours, and outlives us.
Result<uint64_t> start_viewer(const std::string& viewer, std::vector<std::string> arguments,
                              std::string_view snapshot, Progress& progress);

}  // namespace unpin
