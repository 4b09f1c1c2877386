#pragma once

#include <chrono>
#include <span>
#include <string>

#include "base/progress.h"

namespace unpin {

/// Shows the current stage on one line of a terminal, once the work has proved long.
class StatusLine : public Progress {
 public:
  /// Shows nothing unless `descriptor` is a terminal.
  explicit StatusLine(int descriptor);
  ~StatusLine() override { clear(); }

  void clear();
  /// Leaves a line on the terminal.
  void remark(std::string_view line);
  /// Leaves a line, terminal or not.
  void announce(std::string_view line);
  /// Shows lines in place of those of the last call, until `clear`. False without a terminal.
  bool display(std::span<const std::string> lines);

 protected:
  void show(std::string_view stage, double fraction) override;

 private:
  bool write(const std::string& text) const;

  int descriptor_;
  bool is_terminal_;
  bool is_visible_ = false;
  size_t displayed_ = 0;  // lines above the status
  std::chrono::steady_clock::time_point next_update_;
};

/// Whether `descriptor` is a terminal that takes colour, and NO_COLOR is not set.
bool takes_colour(int descriptor);

}  // namespace unpin
