#include "commands/fix/fix.h"

#include <fmt/format.h>

#include <filesystem>

#include "commands/debuggee.h"
#include "commands/delivery.h"
#include "commands/fix/fix_peak.h"
#include "commands/fix/handover.h"
#include "commands/fix/repairer.h"
#include "commands/fix/search.h"
#include "patch/diff.h"
#include "report/text/repair_text.h"

namespace unpin {
namespace {

/// The user's diff goes to --output. So does a library's report, if it is all that there is.
Result<> write_outputs(const Snapshot& snapshot, StepsReport& report, const std::string& output) {
  Repairs& repairs = *report.repairs;
  std::vector<std::pair<std::string, std::string>> files;
  const std::vector<std::string> packages = repairs.packages();
  if (!repairs.own.edits.empty() || packages.empty())
    files.emplace_back(output, unified_diff(repairs.own));
  for (const std::string& package : packages) {
    std::filesystem::path beside = output;
    beside.replace_extension(package + ".md");
    files.emplace_back(files.empty() ? output : beside.native(),
                       upstream_report(snapshot, report, package));
  }
  for (const auto& [path, text] : files) {
    if (Result<> written = write_atomically(path, text); !written) return written;
    repairs.outputs.push_back(path);
  }
  return {};
}

/// The report is shown even if a file cannot be written, since the trials took their time.
Result<ExitStatus> deliver_repairs(FinishedRun& first, const Request& request, Host& host) {
  StepsReport& report = first.report;
  Repairs& repairs = *report.repairs;
  Result<> stored = write_source(request, repairs);
  const bool can_output = !request.output.empty() && check_outputs_spare_source(request, repairs);
  if (can_output) {
    const Result<> written =
        request.json ? write_atomically(request.output, to_json(*first.snapshot, report))
                     : write_outputs(*first.snapshot, report, request.output);
    if (stored) stored = written;
  }
  if (!request.json)
    host.print(
        repairs_to_text(*first.snapshot, report, {Colour{host.shows_colour()}, host.editor_aids}));
  if (request.json && !can_output) host.print(to_json(*first.snapshot, report));
  return stored.and_then([&] { return check_ending(repairs, first.end); }).map([&] {
    return status_of(report, request);
  });
}

}  // namespace

Result<ExitStatus> run_fix(const Request& given, Host& host) {
  Request request = given;
  request.wants_patches = false;
  if (request.operands.empty() && host.debuggee() != nullptr)
    request.operands = host.debuggee()->usual_command();
  if (const Result<> sound = check_launch(request, "fix"); !sound) return fail(sound.error());
  if (request.rank) {
    return fail("`fix` runs its program several times, which one rank of a job cannot do.",
                "Give it a repro that runs without a launcher.");
  }
  host.announce(
      fmt::format("The program will run several times: twice as it is, then up to {} times{}, with "
                  "edits laid over it. Whatever it writes or sends, it will do each time.",
                  request.trials.value_or(kUsualTrials), request.peak ? "" : " for each leak"));
  if (request.peak) return fix_peak(request, host);
  Runs runs(request, host);
  Result<FinishedRun> first = runs.first();
  if (!first) return fail(first.error());
  repair_leaks(*first, runs, request, host);
  return deliver_repairs(*first, request, host);
}

}  // namespace unpin
