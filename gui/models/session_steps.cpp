// The part of the Session that moves through a series.
#include "analysis/growth/census.h"
#include "models/session.h"
#include "models/step_series.h"
#include "models/strings.h"
#include "report/growth_wording.h"

namespace unpin::gui {
namespace {

constexpr auto kFindHolder = "holder";

template <typename Fits>
std::optional<size_t> first_finding(const Listing& listing, Fits fits) {
  const std::vector<Finding>& findings = listing.report.findings;
  const auto found = std::ranges::find_if(findings, fits);
  if (found == findings.end()) return std::nullopt;
  return found - findings.begin();
}

std::optional<size_t> finding_behind(const Listing& listing, const Change& change) {
  return first_finding(listing, [&](const Finding& finding) {
    if (change.signature.empty()) return finding.cuts_entries_of(change.label);
    return finding.signature == change.signature && !is_from_census(finding);
  });
}

/// One of each sort of container that a step's change can have meant by `name`.
std::vector<NodeId> containers_called(const Snapshot& snapshot, const std::string& name) {
  const Census census(snapshot, Ownership(snapshot), Jobs::progress());
  std::vector<NodeId> nodes;
  for (const PlaceId place : census.places().ids()) {
    if (census.name_of(snapshot, place) == name) nodes.push_back(census.places()[place].sample);
  }
  std::ranges::sort(nodes);
  return nodes;
}

}  // namespace

void Session::open_series(const std::vector<std::string>& paths) {
  const Result<StepSeries::Files> files = hold_steps(paths).map([](std::vector<HeldStep>&& steps) {
    return std::make_shared<const std::vector<HeldStep>>(std::move(steps));
  });
  load(
      [paths, files]() -> Result<Listing> {
        if (!files) return fail(files.error());
        return StepSeries::read(paths, *files, Jobs::progress());
      },
      [this](const Listed& findings) {
        step_ = findings->step;
        followed_.reset();
        wanted_change_.reset();
        start_on({findings->series->steps()[step_].file}, findings);
      });
}

bool Session::is_before_last_step() const {
  return series() != nullptr && findings_->step + 1 < series()->steps().size();
}

void Session::go_to_step(size_t index) {
  if (series() == nullptr || index == step_ || index >= series()->steps().size()) return;
  step_ = index;
  wanted_change_.reset();
  load([series = findings_->series, index,
        options = options_] { return series->list(index, options, Jobs::progress()); },
       [this, options = options_](const Listed& findings) {
         options_ = options;
         show_step(findings);
       },
       options_.all);
  Q_EMIT step_chosen();
}

void Session::show_step(const Listed& findings) {
  const size_t selection = listing_ == findings_ ? selection_ : selection_in_findings_;
  // A finding that one step lacks is still followed, unless the user has chosen another since.
  const bool is_stand_in = followed_ && selection == 0 && !index_of_followed();
  if (!is_stand_in && selection < findings_->report.findings.size())
    followed_ = findings_->report.findings[selection];
  source_ = {series()->steps()[findings->step].file};
  findings_ = listing_ = findings;
  selection_ = chosen_fix_ = 0;
  watched_.clear();
  is_changing_step_ = true;
  set_cuts(cuts_);
  Q_EMIT opened();
  show(findings_, index_of_followed().value_or(0));
  is_changing_step_ = false;
  if (const std::optional<Change> change = std::exchange(wanted_change_, std::nullopt))
    show_holder(*change);
}

std::optional<size_t> Session::index_of_followed() const {
  return first_finding(*findings_, [&](const Finding& finding) {
    return followed_ && is_same_finding(finding, *followed_);
  });
}

void Session::return_to_shown_step() {
  if (series() == nullptr || is_opening() || step_ == findings_->step) return;
  step_ = findings_->step;
  wanted_change_.reset();
  Q_EMIT step_chosen();
}

void Session::show_holder(const Change& change) {
  if (step_ != findings_->step) {
    wanted_change_ = change;
    return;
  }
  jobs_.drop(kFindHolder);
  if (const std::optional<size_t> index = finding_behind(*findings_, change)) {
    return_to_findings();
    return show(findings_, *index);
  }
  if (change.signature.empty()) {
    return ask_why(change.label, [name = change.label](const Snapshot& snapshot) {
      return containers_called(snapshot, name);
    });
  }
  // It is among the smaller findings, or else the step has let go of all that it held.
  const LeakOptions options{.all = true};
  jobs_.start(
      kFindHolder, Jobs::Lane::RetentionGraph,
      [findings = findings_, options, suppressions = suppressions_] {
        return as_listed(list_again(*findings, options), suppressions, true);
      },
      [this, change, options](Listing all) {
        const std::optional<size_t> index = finding_behind(all, change);
        const char* news = change.bytes > 0 ? " is counted in the finding of what grows around it."
                                            : " holds nothing at this step.";
        if (!index) return Q_EMIT reported(to_qt(name_of(change) + news));
        options_ = options;
        findings_ = std::make_shared<const Listing>(std::move(all));
        show(findings_, *index);
      });
}

}  // namespace unpin::gui
