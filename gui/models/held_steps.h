#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/progress.h"
#include "snapshot/file/step_files.h"
#include "snapshot/snapshot.h"

namespace unpin::gui {

/// A step's file, kept open: LLDB deletes its steps as it exits, and `watch` its older ones.
struct HeldStep : StepFile {
  File file;

  /// Several threads may call it at once.
  Result<Snapshot> load(Progress& progress) const;
};

/// Opens the files of `series_of(paths)`, and reads none of them.
Result<std::vector<HeldStep>> hold_steps(std::span<const std::string> paths);

/// Whether the names alone make a series: there is a folder, or all of several are step-N.unpin.
bool names_a_series(std::span<const std::string> paths);

}  // namespace unpin::gui
