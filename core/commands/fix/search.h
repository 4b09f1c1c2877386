#pragma once

#include "commands/fix/judgement.h"
#include "patch/rewriter.h"

namespace unpin {

inline constexpr size_t kUsualTrials = 16;

/// Tries candidates on one leak, until a patch passes or the trials are used up.
class PatchSearch {
 public:
  struct Solution {
    Patch patch;
    size_t fix = 0;              // the index of the fix that it starts from
    std::vector<FixEdge> edges;  // further ones that it removes; their ids are of other snapshots
    std::shared_ptr<const FinishedRun> outcome;
  };

  struct Means {
    const Request& request;
    Host& host;
    Runs& runs;
    Rewriter& rewriter;
    bool is_repeatable = false;  // a run with no edit has leaked as the first did
  };

  /// `seen` is a run that has `leak`. Each trial has `accepted` too, and is added to `repair`.
  PatchSearch(Means& means, const FinishedRun& seen, const Finding& leak, const Patch& accepted,
              Repair& repair);

  std::optional<Solution> find_patch();
  std::optional<Patch> find_workaround();

 private:
  /// A run that still leaks, with the edits that have led there.
  struct Lead {
    Patch patch;
    const FinishedRun* outcome = nullptr;
    const Finding* finding = nullptr;
    std::vector<FixEdge> edges;
  };
  struct Attempt {
    Judge::Ruling ruling;
    std::shared_ptr<const FinishedRun> outcome;
  };

  std::optional<Solution> follow(const Lead& lead);
  std::optional<Solution> try_fix(const Lead& lead, const Fix& fix, size_t most);
  std::optional<Attempt> attempt(const Patch& patch, const FixEdge* cut);
  Candidates candidates(const Lead& lead, const Fix& fix, Rewriter::Wanted wanted,
                        Sightings sightings = {});
  void add_surveyed(const Lead& lead, const Fix& fix, Candidates& found);
  bool can_go_on();

  Means& means_;
  const FinishedRun& seen_;
  const Finding& leak_;
  const Patch& accepted_;
  Repair& repair_;
  Judge judge_;
  size_t most_trials_;
  bool is_stopped_ = false;
};

}  // namespace unpin
