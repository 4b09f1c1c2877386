#pragma once

#include "commands/fix/runs.h"
#include "report/repair.h"

namespace unpin {

/// "ended with status 0".
std::string ending_of(const ProgramEnd& end);

/// Why a later run cannot stand for the earlier one; empty if it can.
std::string bad_ending(const FinishedRun& before, const FinishedRun& after);

/// Whether `unpin fix` takes the finding on.
bool is_to_be_fixed(const Finding& finding);

/// Holds later runs against the one in which a leak was found.
class Judge {
 public:
  struct Ruling {
    Trial::Result result = Trial::Result::Failed;
    std::string outcome;
    const Finding* successor = nullptr;  // of a partial result: what the run leaks in its place
  };

  /// `leak` is one of the findings of `before`. Both must outlive this.
  Judge(const FinishedRun& before, const Finding& leak);

  /// `cut` is the edge that the patch was to remove; null for a workaround.
  Ruling rule(const FinishedRun& after, const FixEdge* cut) const;
  /// Why a run with no edit shows that trials would mean nothing; empty if it repeats the leak.
  std::string doubt_about(const FinishedRun& again) const;

 private:
  /// Its growth in a step; or, for a leak that does not grow, its size.
  double weight(const Finding& finding) const;
  /// What a finding of a later run has beyond what the other leaks had already.
  double excess(const Finding& finding) const;
  double residue(const FinishedRun& after) const;
  std::string amount(double weight) const;
  bool is_new_leak(const Finding& finding) const;

  const FinishedRun& before_;
  const Finding& leak_;
  bool is_rate_;
};

}  // namespace unpin
