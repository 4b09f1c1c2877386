#pragma once

#include <map>

#include "analysis/ranks/member_report.h"

namespace unpin {

/// Keeps one case of each signature, and a few numbers for each member that has it.
class Merger {
 public:
  Merger(uint64_t min_bytes, Review review);

  void add(MemberReport member);
  JobReport finish() &&;

 private:
  struct Group {
    std::optional<Finding> worst;  // of those that are listed
    Spread spread;
  };

  void add(Finding finding, std::optional<Rendering> rendering);
  void list_findings();
  void warn_of_uneven_members();

  uint64_t min_bytes_;
  JobReport report_;
  std::map<std::string, Group> groups_;
  std::map<std::string, std::vector<size_t>> warned_;  // the members that have each warning
  std::map<std::string, std::vector<size_t>> doubted_;
};

}  // namespace unpin
