#pragma once

#include <span>

#include "analysis/diagnosis/finding.h"
#include "base/progress.h"
#include "patch/edge_facts.h"
#include "patch/source_files.h"
#include "patch/survey.h"

namespace unpin {

/// The changes that may remove one edge, the likeliest first.
struct Candidates {
  std::vector<Patch> patches;
  std::string obstacle;               // why there is none
  std::optional<SurveyOrder> survey;  // that may lead to more
  size_t before_survey = 0;           // how many patches are better than any that it leads to
};

/// Has Python's own parser, and the rules in plugin/rewriter, turn edges into patches.
class Rewriter {
 public:
  enum class Wanted : uint8_t { Safe, All, Workarounds };

  struct Question {
    const Finding* finding;
    const Fix* fix;
    const FixEdge* edge;
    Sightings sightings;
  };

  using Facts = std::function<nlohmann::json(const Placer&)>;

  /// `python` is the program's own interpreter, if unpin was given it to run.
  Rewriter(const ProcessInfo& process, const std::string& python, Progress& progress);

  /// One answer to each question. The patches are for the files on disk, even if the snapshot is of
  /// a run that had `laid_over` in their place.
  std::vector<Candidates> ask(const Snapshot& snapshot, std::span<const Question> questions,
                              Wanted wanted, const Patch& laid_over = {});
  /// The same for edges that are of no finding.
  std::vector<Candidates> ask(const Snapshot& snapshot, std::span<const Facts> questions,
                              Wanted wanted, const Patch& laid_over = {});

 private:
  Result<std::string> run(const std::string& request);

  SourceFiles files_;
  std::vector<std::string> pythons_;
  Progress& progress_;
};

}  // namespace unpin
