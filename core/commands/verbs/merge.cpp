#include <fmt/format.h>

#include "base/text.h"
#include "commands/delivery.h"
#include "commands/verbs/job_files.h"
#include "commands/verbs/job_verbs.h"
#include "report/ranks/job_formats.h"

namespace unpin {
namespace {

/// A check passes only if every rank could have shown a leak.
Result<> check_all_judged(const JobReport& report) {
  if (!report.missing_ranks.empty()) {
    return fail(
        fmt::format("--check cannot pass without {}.", describe_ranks(report.missing_ranks)),
        "Give the files of every rank.");
  }
  for (const Member& member : report.members) {
    if (member.has_failed) {
      return fail(fmt::format("--check cannot pass: the program of {} failed.", member.describe()),
                  "See its own messages, then run the job again.");
    }
    if (member.lacks_steps) {
      return fail(
          fmt::format("--check cannot pass: {} has no step after the warm-up.", member.describe()),
          "Give all its steps or a smaller --warmup; if it ended early, run the job again.");
    }
  }
  return {};
}

}  // namespace

MergeOptions merge_options(const Request& request, const Host& host) {
  return {.leaks = leak_options(request),
          .warmup = std::max<uint64_t>(request.warmup.value_or(1), 1),
          .review = {request.suppressions, request.check, request.all},
          .style = {request.json ? Colour::Off : colour_for(request, host), host.editor_aids}};
}

Result<ExitStatus> deliver_job(const JobReport& report, const Request& request, Host& host) {
  if (report.members.empty() && !report.unreadable.empty()) {
    Error error = report.unreadable.front().error;
    if (report.unreadable.size() > 1) {
      error.cause += fmt::format(" {} could not be read either.",
                                 counted(report.unreadable.size() - 1, "other"));
    }
    return fail(error);
  }
  Result<ExitStatus> status =
      deliver(request.json ? to_json(report)
                           : to_text(report, {colour_for(request, host), host.editor_aids}),
              request, host, status_of(report, request));
  if (status && !report.unreadable.empty()) {
    const Unreadable& first = report.unreadable.front();
    return fail(fmt::format("The report lacks {}{}.", first.what,
                            report.unreadable.size() == 1
                                ? ""
                                : " and " + counted(report.unreadable.size() - 1, "other")),
                "It says why, and covers the rest.");
  }
  if (status == ExitStatus::Done && request.check)
    return check_all_judged(report).map([] { return ExitStatus::Done; });
  return status;
}

Result<ExitStatus> run_merge(const Request& request, Host& host) {
  if (request.operands.empty()) {
    return fail("`merge` needs the files of a job's ranks.",
                "Give the snapshots or JSON reports that they wrote, or the folder of --save.");
  }
  if (const Result<> writable = check_output(request); !writable) return fail(writable.error());
  const JobFiles job = gather_job_files(request.operands);
  for (const MemberFiles& member : job.members) {
    for (const std::string& file : member.all()) {
      if (const Result<> spared = check_output_spares(request, file); !spared)
        return fail(spared.error());
    }
  }
  MergeOptions options = merge_options(request, host);
  options.is_rejudged = request.min_bytes || request.warmup;
  return deliver_job(merge_files(job, options, host.progress()), request, host);
}

}  // namespace unpin
