#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/process_name.h"
#include "base/result.h"

namespace unpin {

struct StepFile {
  uint64_t step = 0;
  std::string path;
};

/// "step-0012.unpin".
std::string step_file_name(uint64_t step);

/// The number in such a name, which may have a rank's too.
std::optional<uint64_t> step_in(std::string_view path);

/// The files of a folder that have such names, by step.
std::vector<StepFile> step_files_in(const std::string& folder);

/// The series that some files and folders make. Files named by their steps, in one folder, keep
/// those numbers; any others are steps 1, 2, 3 in the order given.
Result<std::vector<StepFile>> series_of(std::span<const std::string> paths);

}  // namespace unpin
