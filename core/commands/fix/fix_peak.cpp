#include "commands/fix/fix_peak.h"

#include <fmt/format.h>

#include "base/text.h"
#include "commands/delivery.h"
#include "commands/fix/handover.h"
#include "commands/fix/judgement.h"
#include "commands/fix/search.h"
#include "patch/diff.h"
#include "patch/peak_patches.h"
#include "report/text/repair_text.h"

namespace unpin {
namespace {

/// Tries the fixes of a peak, the best first, each on top of those that have passed.
class PeakTrials {
 public:
  PeakTrials(const FinishedRun& first, Runs& runs, const Request& request, Host& host)
      : first_(first),
        runs_(runs),
        request_(request),
        host_(host),
        device_(first.peak->report.device) {}

  const Patch& accepted() const { return accepted_; }

  void try_fix(size_t number, PeakFix& fix) {
    const std::shared_ptr<const Patch> patch = std::exchange(fix.fix.patch, nullptr);
    const Result<std::string> outcome =
        patch ? attempt(number, *patch, fix)
              : fail(fix.fix.why_no_patch.empty() ? "unpin has no edit for this shape of code."
                                                  : fix.fix.why_no_patch,
                     "");
    if (patch) host_.announce("   " + (outcome ? *outcome : outcome.error().cause));
    if (!outcome) {
      fix.rejection = outcome.error().cause;
      return;
    }
    Patch passed = *patch;
    passed.trial = "Tried: " + *outcome;
    fix.fix.patch = std::make_shared<const Patch>(std::move(passed));
  }

 private:
  uint64_t high_of(const FinishedRun& run) const {
    const auto found = run.highs.find(device_);
    return found == run.highs.end() ? 0 : found->second;
  }

  /// A peak that varies from run to run would let any edit pass by chance.
  Result<> measure_noise() {
    if (high_) return {};
    host_.announce("Running it again with no edit, to see that the peak repeats.");
    const FinishedRun again = runs_.with({});
    if (const std::string ending = bad_ending(first_, again); !ending.empty())
      return fail("Run again with no edit and no terminal, it ends otherwise. " + ending, "");
    high_ = std::min(high_of(first_), high_of(again));
    noise_ = std::max(high_of(first_), high_of(again)) - *high_;
    return {};
  }

  Result<std::string> attempt(size_t number, const Patch& patch, PeakFix& fix) {
    const std::optional<Patch> whole = combine(accepted_, patch);
    if (!whole || whole->edits == accepted_.edits)
      return fail("Its edit overlaps that of an earlier fix.", "");
    if (trials_++ >= request_.trials.value_or(kUsualTrials))
      return fail("It was not tried; --trials allows more.", "");
    if (const Result<> repeats = measure_noise(); !repeats) return fail(repeats.error());
    host_.announce(fmt::format("Fix {}: {}", number, patch.summary));
    const FinishedRun after = runs_.with(*whole);
    if (const std::string ending = bad_ending(first_, after); !ending.empty())
      return fail(ending, "");
    const uint64_t fall = *high_ - std::min(*high_, high_of(after));
    fix.measured_bytes = fall;
    std::string outcome = fmt::format("The peak falls by {}{}; the program {}.", format_bytes(fall),
                                      accepted_.edits.empty() ? "" : " more", ending_of(after.end));
    if (fall < std::max({fix.lowers_peak_bytes / 5, *high_ / 200, noise_ + 1})) {
      return fail(fmt::format("The peak {}{}{}.",
                              fall == 0 ? "does not fall" : "falls by only " + format_bytes(fall),
                              accepted_.edits.empty() ? "" : " after the earlier fixes",
                              fall > noise_ || noise_ < *high_ / 200
                                  ? ""
                                  : ", and varies by " + format_bytes(noise_) + " by itself"),
                  "");
    }
    if (!request_.test.empty()) {
      const Result<std::string> tested = runs_.test(*whole);
      if (!tested) return tested;
      outcome += " " + *tested;
    }
    accepted_ = *whole;
    high_ = high_of(after);
    return outcome;
  }

  const FinishedRun& first_;
  Runs& runs_;
  const Request& request_;
  Host& host_;
  std::string device_;
  Patch accepted_;
  std::optional<uint64_t> high_;  // with the accepted edits
  uint64_t noise_ = 0;
  uint64_t trials_ = 0;
};

Repairs try_fixes(FinishedRun& first, Runs& runs, const Request& request, Host& host) {
  PeakReport& report = first.peak->report;
  Rewriter rewriter(first.peak->snapshot->process, request.python, host.progress());
  add_peak_patches(*first.peak->snapshot, report, rewriter, Rewriter::Wanted::All);
  PeakTrials trials(first, runs, request, host);
  Repairs repairs;
  for (size_t index = 0; index < report.fixes.size(); ++index) {
    PeakFix& fix = report.fixes[index];
    try {
      if (!repairs.was_interrupted) trials.try_fix(index + 1, fix);
    } catch (const Interrupted&) {
      repairs.was_interrupted = true;
    }
    if (repairs.was_interrupted) fix.fix.patch = nullptr;
  }
  repairs.own = trials.accepted().part_in("");
  repairs.upstream = trials.accepted();
  std::erase_if(repairs.upstream.edits,
                [](const LineEdit& edit) { return edit.file->package.empty(); });
  return repairs;
}

}  // namespace

Result<ExitStatus> fix_peak(const Request& request, Host& host) {
  Runs runs(request, host);
  Result<FinishedRun> first = runs.first();
  if (!first) return fail(first.error());
  SteplessReport report{.program = first->end, .repairs = try_fixes(*first, runs, request, host)};
  report.peak = first->peak;
  Repairs& repairs = *report.repairs;
  Result<> stored = write_source(request, repairs);
  const bool can_output = !request.output.empty() && check_outputs_spare_source(request, repairs);
  if (can_output) {
    const Result<> written = write_atomically(
        request.output, request.json ? to_json(report) : unified_diff(repairs.own));
    if (written && !request.json) repairs.outputs.push_back(request.output);
    if (stored) stored = written;
  }
  if (!request.json) host.print(to_text(report, {Colour{host.shows_colour()}, host.editor_aids}));
  if (request.json && !can_output) host.print(to_json(report));
  return stored.and_then([&] { return check_ending(repairs, first->end); }).map([] {
    return ExitStatus::Done;
  });
}

}  // namespace unpin
