#pragma once

#include <chrono>
#include <functional>

#include "commands/run/run_report.h"
#include "launch/program.h"

namespace unpin {

/// How one run of a program differs from that of `unpin run`.
struct Launch {
  std::function<Result<>(const Agent&)> prepare;
  Redirection streams;
  sampler::Stops stops = sampler::Stops::ForShell;  // with --peak
  bool is_quiet = false;                            // it remarks on no step
  std::optional<std::chrono::steady_clock::duration> time_limit;
  std::function<Result<ExitStatus>(const RunRecord&, const ProgramEnd&, bool ran_to_its_end)>
      conclude = deliver_run;
};

/// Refuses a request to launch a program that would fail only once that has run.
Result<> check_launch(const Request& request, std::string_view verb);

/// Starts the request's command, takes its steps, and concludes when it has ended.
Result<ExitStatus> launch_and_follow(const Request& request, Host& host, const Launch& launch);

}  // namespace unpin
