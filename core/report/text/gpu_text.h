#pragma once

#include "analysis/gpu/gpu_change.h"
#include "analysis/gpu/gpu_survey.h"
#include "analysis/peak/peak_report.h"
#include "report/text/text_page.h"

namespace unpin {

/// The first of several out-of-memory errors.
struct FirstError {
  OutOfMemory error;
  std::string file;  // of its snapshot, if that is saved
};

/// What `unpin run` reports of the snapshot at out-of-memory, or at the program's end.
struct GpuMoment {
  const Snapshot* snapshot = nullptr;
  std::string file;  // where it is saved, if it is
  GpuReport gpu;
  LeakReport leaks;
  std::optional<PeakReport> peak;   // of the failing moment
  std::optional<FirstError> first;  // if this one is a later error
};

std::string to_text(const Snapshot& snapshot, const GpuReport& report, TextStyle style);
std::string to_text(const GpuMoment& moment, Colour colour);
std::string to_text(std::span<const ListedGpu> gpus, Colour colour);
std::string to_text(const GpuSurvey& survey, Colour colour);

void write_fragmentation(Page& page, const Fragmentation& fragmentation);
void write_gpu_changes(Page& page, std::span<const GpuChange> changes);

}  // namespace unpin
