#pragma once

#include "analysis/ranks/merger.h"
#include "report/ranks/member_summary.h"
#include "snapshot/file/step_files.h"

namespace unpin {

/// What one process of a job wrote.
struct MemberFiles {
  Member member;
  std::vector<StepFile> steps;  // in order
  std::vector<std::string> snapshots;
  std::vector<std::string> out_of_memory;
  std::vector<std::string> reports;

  std::vector<std::string> all() const;
};

struct JobFiles {
  std::vector<MemberFiles> members;  // ranks first, in order
  std::vector<Unreadable> unreadable;
};

/// Sorts files, and those in folders, by their names alone. A file that names no rank or process is
/// a member by itself, unless it is one of a folder's steps.
JobFiles gather_job_files(std::span<const std::string> paths);

/// Reads a few members at a time, so memory does not grow with the job.
JobReport merge_files(const JobFiles& job, const MergeOptions& options, Progress& progress);

}  // namespace unpin
