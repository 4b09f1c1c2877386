#pragma once

#include "commands/run/launch.h"
#include "patch/survey.h"

// The runs of the program that `unpin fix` makes.
namespace unpin {

struct FinishedRun {
  std::shared_ptr<const Snapshot> snapshot;  // the last; null if it made no step
  Patch laid_over;
  StepsReport report;
  ProgramEnd end;
  uint64_t passes = 0;    // of the end of a step
  bool is_timed = false;  // the clock has a say in the number of its steps
  std::chrono::steady_clock::duration time{};
  std::string last_words;   // the last line that it printed, unless that went to the user
  std::string unused_file;  // an edited one that it never compiled
  std::optional<Error> error;
  std::optional<PeakMomentReport> peak;   // of the first run, with --peak
  std::map<std::string, uint64_t> highs;  // of each device, likewise
};

class Runs {
 public:
  Runs(const Request& request, Host& host);

  /// As `unpin run` does it, with the user's streams. If that gives no steps to judge, the error is
  /// run's own.
  Result<FinishedRun> first();

  FinishedRun with(const Patch& patch);
  /// Runs --test. Either way, the result is a sentence.
  Result<std::string> test(const Patch& patch);
  Sightings survey(const SurveyOrder& order);

 private:
  Result<FinishedRun> run(const Request& request, Launch launch);
  void turn_to_subject(FinishedRun& outcome);

  const Request& request_;
  Request repeated_;  // without what is to happen only once, such as --save
  Host& host_;
  std::string at_;                      // the step of the first run
  std::optional<bool> is_in_relative_;  // the leaks are a worker's or another rank's
  std::chrono::seconds time_limit_{};
  std::chrono::steady_clock::duration first_time_{};
};

}  // namespace unpin
