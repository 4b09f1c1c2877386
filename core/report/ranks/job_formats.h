#pragma once

#include "analysis/ranks/job_report.h"
#include "report/text/text_page.h"

namespace unpin {

/// What `snapshot --children` wrote.
struct SavedTree {
  struct File {
    ProcessName name;
    uint64_t pid = 0;
    std::string path;
    uint64_t bytes = 0;
    uint64_t objects = 0;
  };

  std::vector<File> files;
  std::vector<Unreadable> unreadable;
  std::vector<std::string> warnings;
};

std::string to_text(const JobReport& report, TextStyle style);
std::string to_json(const JobReport& report);
std::string to_text(const SavedTree& saved);
std::string to_json(const SavedTree& saved);

}  // namespace unpin
