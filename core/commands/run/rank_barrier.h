#pragma once

#include "base/file.h"
#include "commands/verbs/verbs.h"

namespace unpin {

/// The other ranks of this job that run under unpin on this machine, and have yet to report.
/// Each holds a shared lock on the job's byte of /tmp, which leaves no file and ends with a crash.
class RankBarrier {
 public:
  explicit RankBarrier(const Request& request);

  /// This rank has reported.
  void leave();
  /// True, too, where the lock cannot be had.
  bool have_all_left();
  /// Leaves, and returns when all have.
  void wait(Progress& progress);

 private:
  /// Returns the type of lock that the kernel answers with.
  int lock(int command, short type) const;

  File place_;
  off_t byte_;
  bool have_all_left_ = false;
};

}  // namespace unpin
