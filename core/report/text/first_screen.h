#pragma once

#include <string>
#include <vector>

#include "report/text/text_page.h"

namespace unpin {

/// The body of a report, for one snapshot or for steps: each leak and suspect in full, then a line
/// for each owner. With `shows_all`, every finding is in full.
class FirstScreen {
 public:
  FirstScreen(Page& page, const Snapshot& snapshot, const LeakReport& report, bool shows_all);

  void verdict(const std::string& sentence);
  void leaks();
  /// Whether `leaks` wrote nothing, and the report has no doubt.
  bool is_clean() const { return is_clean_; }
  /// A clean report gets as many as let it fit in ten lines, with `lines_to_come` after `folded`.
  void owners(size_t lines_to_come);
  /// The line that says what is left out. `also` is a part of the report that is.
  void folded(const std::string& also = {});

 private:
  std::string number_of(size_t index) const;
  std::string in_one_line(const Finding& finding) const;

  Page& page_;
  const Snapshot& snapshot_;
  const LeakReport& report_;
  bool shows_all_;
  bool is_clean_;
  std::vector<size_t> one_liners_;  // into the findings; those that `owners` leaves have no line
  uint64_t slow_growers_ = 0;
};

}  // namespace unpin
