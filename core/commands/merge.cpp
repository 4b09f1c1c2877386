#include <fmt/format.h>

#include "base/text.h"
#include "commands/delivery.h"
#include "commands/job_verbs.h"
#include "ranks/job_files.h"
#include "ranks/job_formats.h"

namespace unpin {

MergeOptions merge_options(const Request& request) {
  return {.leaks = leak_options(request),
          .warmup = std::max<uint64_t>(request.warmup.value_or(1), 1),
          .review = {request.suppressions, request.check, request.all}};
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
      deliver(request.json ? to_json(report) : to_text(report, colour_for(request, host)), request,
              host, request.check && report.has_leak() ? ExitStatus::LeakFound : ExitStatus::Done);
  if (status && !report.unreadable.empty()) {
    const Unreadable& first = report.unreadable.front();
    return fail(fmt::format("The report lacks {}{}.", first.what,
                            report.unreadable.size() == 1
                                ? ""
                                : " and " + counted(report.unreadable.size() - 1, "other")),
                "It says why, and covers the rest.");
  }
  if (status == ExitStatus::Done && request.check && !report.missing_ranks.empty()) {
    return fail(
        fmt::format("--check cannot pass without {}.", describe_ranks(report.missing_ranks)),
        "Give the files of every rank.");
  }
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
  MergeOptions options = merge_options(request);
  options.is_rejudged = request.min_bytes || request.warmup;
  if (!request.json) options.colour = colour_for(request, host);
  return deliver_job(merge_files(job, options, host.progress()), request, host);
}

}  // namespace unpin
