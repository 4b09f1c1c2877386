#include "commands/fix/search.h"

#include <fmt/format.h>

#include "analysis/retention/site_path.h"
#include "base/text.h"
#include "patch/safe_patches.h"

namespace unpin {
namespace {

constexpr size_t kMostEdgesInPatch = 3;
constexpr size_t kMostLeadsOfOneEdge = 2;
constexpr size_t kMostFixesOfLeak = 3;
// An edge that was found by a trial, or a later fix, gets only its likeliest candidates.
constexpr size_t kFewCandidates = 5;
constexpr size_t kMostWorkarounds = 2;

FixEdge as_on_disk(FixEdge edge, const Patch& laid_over) {
  for (Location& site : edge.source.sites)
    site.line = laid_over.line_before(path_of(site), site.line);
  edge.sample = EdgeId::None;
  return edge;
}

}  // namespace

PatchSearch::PatchSearch(Means& means, const FinishedRun& seen, const Finding& leak,
                         const Patch& accepted, Repair& repair)
    : means_(means),
      seen_(seen),
      leak_(leak),
      accepted_(accepted),
      repair_(repair),
      judge_(seen, leak),
      most_trials_(means.request.trials.value_or(kUsualTrials)) {}

bool PatchSearch::can_go_on() {
  if (!is_stopped_ && repair_.trials.size() >= most_trials_) {
    repair_.obstacle =
        fmt::format("None of {} passed. --trials allows more.", counted(most_trials_, "trial"));
    is_stopped_ = true;
  }
  if (!is_stopped_ && !means_.is_repeatable) {
    // A program that leaks only while some cache on disk is cold would pass with any edit.
    means_.host.announce("Running it again with no edit, to see that the leak repeats.");
    const std::string doubt = judge_.doubt_about(means_.runs.with(seen_.laid_over));
    means_.is_repeatable = doubt.empty();
    is_stopped_ = !doubt.empty();
    if (is_stopped_) repair_.obstacle = doubt;
  }
  return !is_stopped_;
}

std::optional<PatchSearch::Attempt> PatchSearch::attempt(const Patch& patch, const FixEdge* cut) {
  const std::optional<Patch> whole = combine(accepted_, patch);
  const bool is_known = std::ranges::any_of(
      repair_.trials, [&](const Trial& trial) { return trial.patch.edits == patch.edits; });
  if (!whole || is_known || !can_go_on()) return std::nullopt;
  means_.host.announce(fmt::format("#{}, {} {}: {}", repair_.finding + 1,
                                   cut != nullptr ? "trial" : "workaround in trial",
                                   repair_.trials.size() + 1, patch.summary));
  Attempt made{{}, std::make_shared<const FinishedRun>(means_.runs.with(*whole))};
  made.ruling = judge_.rule(*made.outcome, cut);
  if (made.ruling.result == Trial::Result::Passed && !means_.request.test.empty()) {
    const Result<std::string> tested = means_.runs.test(*whole);
    made.ruling = tested ? Judge::Ruling{Trial::Result::Passed, made.ruling.outcome + " " + *tested}
                         : Judge::Ruling{Trial::Result::Failed, tested.error().cause};
  }
  means_.host.announce("   " + made.ruling.outcome);
  repair_.trials.push_back({patch, made.ruling.result, made.ruling.outcome, cut == nullptr});
  return made;
}

Candidates PatchSearch::candidates(const Lead& lead, const Fix& fix, Rewriter::Wanted wanted,
                                   Sightings sightings) {
  const Rewriter::Question question{lead.finding, &fix, &fix.edges.front(), std::move(sightings)};
  Candidates found = means_.rewriter.ask(*lead.outcome->snapshot, {&question, 1}, wanted,
                                         lead.outcome->laid_over)[0];
  if (repair_.obstacle.empty() && found.patches.empty()) repair_.obstacle = found.obstacle;
  return found;
}

void PatchSearch::add_surveyed(const Lead& lead, const Fix& fix, Candidates& found) {
  const std::optional<SurveyOrder> order = std::exchange(found.survey, std::nullopt);
  if (!order || !can_go_on()) return;
  means_.host.announce(
      fmt::format("#{}: following the entries of {}, to see where they are done with.",
                  repair_.finding + 1, fix.edges.front().edges.container.label));
  found.patches = candidates(lead, fix, Rewriter::Wanted::All, means_.runs.survey(*order)).patches;
}

std::optional<PatchSearch::Solution> PatchSearch::try_fix(const Lead& lead, const Fix& fix,
                                                          size_t most) {
  const FixEdge& cut = fix.edges.front();
  Candidates found = candidates(lead, fix, Rewriter::Wanted::All);
  std::vector<FixEdge> edges = lead.edges;
  edges.push_back(as_on_disk(cut, lead.outcome->laid_over));
  std::vector<std::pair<Lead, std::shared_ptr<const FinishedRun>>> leads;
  for (size_t index = 0; index < most && !is_stopped_; ++index) {
    if (index == found.before_survey) add_surveyed(lead, fix, found);
    if (index >= found.patches.size()) break;
    std::optional<Patch> patch = combine(lead.patch, found.patches[index]);
    const std::optional<Attempt> made = patch ? attempt(*patch, &cut) : std::nullopt;
    if (!made || made->ruling.result == Trial::Result::Failed) continue;
    if (made->ruling.result == Trial::Result::Passed) {
      patch->trial = "Tried: " + made->ruling.outcome;
      return Solution{std::move(*patch), 0, std::move(edges), made->outcome};
    }
    if (edges.size() == kMostEdgesInPatch || leads.size() == kMostLeadsOfOneEdge) continue;
    leads.emplace_back(Lead{*patch, made->outcome.get(), made->ruling.successor, edges},
                       made->outcome);
    // Where one change was never going to be enough, the others come before another try at this
    // one.
    if (fix.edges.size() == 1) continue;
    if (std::optional<Solution> solution = follow(leads.back().first)) return solution;
  }
  for (size_t index = 0; index < leads.size() && fix.edges.size() == 1; ++index) {
    if (std::optional<Solution> solution = follow(leads[index].first)) return solution;
  }
  return std::nullopt;
}

std::optional<PatchSearch::Solution> PatchSearch::follow(const Lead& lead) {
  if (const std::string_view obstacle = obstacle_to_patch(*lead.finding); !obstacle.empty()) {
    if (lead.edges.empty()) repair_.obstacle = obstacle;
    return std::nullopt;
  }
  const std::vector<Fix>& fixes = lead.finding->fixes;
  for (size_t index = 0; index < std::min(fixes.size(), kMostFixesOfLeak) && !is_stopped_;
       ++index) {
    if (fixes[index].edges.empty()) continue;
    const size_t most = index == 0 && lead.edges.empty() ? SIZE_MAX : kFewCandidates;
    if (std::optional<Solution> solution = try_fix(lead, fixes[index], most)) {
      solution->fix = index;
      return solution;
    }
  }
  return std::nullopt;
}

std::optional<PatchSearch::Solution> PatchSearch::find_patch() {
  std::optional<Solution> solution = follow({{}, &seen_, &leak_, {}});
  if (solution) {
    repair_.obstacle.clear();
    return solution;
  }
  for (Trial& trial : repair_.trials) trial.result = Trial::Result::Failed;
  if (!is_stopped_ && !repair_.trials.empty()) repair_.obstacle = "No edit passed its trial.";
  if (repair_.obstacle.empty()) repair_.obstacle = "unpin has no edit for this shape of code.";
  return std::nullopt;
}

std::optional<Patch> PatchSearch::find_workaround() {
  if (!obstacle_to_patch(leak_).empty()) return std::nullopt;
  const std::string obstacle = repair_.obstacle;
  most_trials_ = repair_.trials.size() + kMostWorkarounds;
  std::optional<Patch> passed;
  for (Patch& patch :
       candidates({{}, &seen_, &leak_, {}}, leak_.fixes.front(), Rewriter::Wanted::Workarounds)
           .patches) {
    const std::optional<Attempt> made = attempt(patch, nullptr);
    if (made && made->ruling.result != Trial::Result::Passed)
      repair_.trials.back().result = Trial::Result::Failed;
    if (!made || made->ruling.result != Trial::Result::Passed) continue;
    patch.trial = "Tried: " + made->ruling.outcome;
    passed = std::move(patch);
    break;
  }
  repair_.obstacle = obstacle;
  return passed;
}

}  // namespace unpin
