#include "models/step_series.h"

#include <fmt/format.h>

#include "analysis/diagnose.h"
#include "analysis/diagnosis/finding_order.h"
#include "analysis/growth/finding_growth.h"
#include "patch/safe_patches.h"

namespace unpin::gui {
namespace {

/// Reports all the stages of one step as that step.
class StepProgress final : public Progress {
 public:
  StepProgress(Progress& whole, size_t index, size_t count)
      : whole_(whole),
        stage_(fmt::format("reading step {} of {}", index + 1, count)),
        fraction_(static_cast<double>(index) / static_cast<double>(count)) {}

 private:
  void show(std::string_view /*stage*/, double /*fraction*/) override {
    whole_.at(stage_, fraction_);
  }

  Progress& whole_;
  std::string stage_;
  double fraction_;
};

/// A RetentionGraph that also covers plain objects, which lead to no buffer.
std::shared_ptr<Analysis> analysis_for(const std::shared_ptr<const Snapshot>& snapshot,
                                       std::span<const Finding> findings, Progress& progress) {
  std::vector<NodeId> nodes;
  for (const Finding& finding : findings) {
    if (!is_from_census(finding)) continue;
    nodes.insert(nodes.end(), finding.targets.begin(), finding.targets.end());
    // The way to an immortal entry is not found from the entry.
    for (const Trace& trace : finding.traces) {
      for (const Hop& hop : trace.path) nodes.push_back(snapshot->holder(hop.edge));
    }
  }
  return std::make_shared<Analysis>(snapshot, nodes, progress);
}

/// The fixes of a past sawtooth are those of its peak, whose ids mean nothing in this snapshot.
void forget_ids(Finding& finding) {
  for (Fix& fix : finding.fixes) {
    fix.replaced.clear();
    for (FixEdge& edge : fix.edges) {
      edge.sample = EdgeId::None;
      edge.edges = {.label = edge.edges.label,
                    .identity = edge.edges.identity,
                    .container = edge.edges.container,
                    .kind = edge.edges.kind};
    }
  }
}

}  // namespace

bool is_from_census(const Finding& finding) {
  // A history is kept by signature, and so only of the findings that one snapshot has.
  return finding.growth && finding.growth->history.empty();
}

bool is_same_finding(const Finding& one, const Finding& other) {
  return one.signature == other.signature && is_from_census(one) == is_from_census(other);
}

Result<Listing> StepSeries::read(std::vector<std::string> paths, Files files, Progress& progress) {
  const auto made = std::make_shared<StepSeries>();
  for (size_t index = 0; index < files->size(); ++index) {
    const HeldStep& file = (*files)[index];
    StepProgress of_step(progress, index, files->size());
    Result<Snapshot> snapshot = file.load(of_step);
    if (!snapshot) return fail(snapshot.error());
    made->last_ = std::make_shared<const Snapshot>(std::move(*snapshot));
    made->series_.add(made->last_,
                      {.number = file.step, .is_warmup = index == 0, .file = file.path}, of_step);
    if (index == 0) made->baseline_ = made->series_;
  }
  made->paths_ = std::move(paths);
  made->files_ = std::move(files);
  made->judged_ = judge_growth(made->series_, {}, progress);
  if (std::ranges::none_of(made->judged_.findings, is_from_census)) made->baseline_.reset();
  return made->list(made->steps().size() - 1, {}, progress);
}

Result<Listing> StepSeries::list(size_t index, const LeakOptions& options,
                                 Progress& progress) const {
  if (index + 1 == steps().size()) return list(index, last_, options, progress);
  return (*files_)[index].load(progress).map([&](Snapshot&& snapshot) {
    return list(index, std::make_shared<const Snapshot>(std::move(snapshot)), options, progress);
  });
}

Listing StepSeries::list(size_t index, const std::shared_ptr<const Snapshot>& snapshot,
                         const LeakOptions& options, Progress& progress) const {
  Listing listing = index + 1 == steps().size() ? list_last(options, progress)
                                                : list_earlier(index, snapshot, options, progress);
  add_safe_patches(*listing.analysis->snapshot, listing.report.findings, progress);
  listing.series = shared_from_this();
  listing.step = index;
  return listing;
}

Listing StepSeries::list_last(const LeakOptions& options, Progress& progress) const {
  LeakReport report = options.all ? judge_growth(series_, {.leaks = options}, progress) : judged_;
  if (!options.all)
    report.folded.findings += std::erase_if(report.findings, std::mem_fn(&Finding::is_noise));
  for (Finding& finding : report.findings) {
    if (finding.targets.empty()) forget_ids(finding);
  }
  return {analysis_for(last_, report.findings, progress), std::move(report)};
}

Listing StepSeries::list_earlier(size_t index, const std::shared_ptr<const Snapshot>& snapshot,
                                 const LeakOptions& options, Progress& progress) const {
  std::vector<Finding> plain = plain_growers(index, snapshot, progress);
  Listing listing{analysis_for(snapshot, plain, progress)};
  LeakReport& report = listing.report =
      diagnose(listing.analysis->retention, {.all = true}, [&](std::vector<Finding>& findings) {
        std::ranges::move(plain, std::back_inserter(findings));
        for (Finding& finding : findings) judge_by_the_end(*snapshot, finding);
      });
  std::erase_if(report.findings, [&](const Finding& finding) {
    const Finding* last = at_the_end(finding);
    if (!finding.is_minor || options.all || (last != nullptr && !last->is_noise())) return false;
    report.folded.add(finding);
    return true;
  });
  // The order of the last step, so that the list stands still while the slider moves.
  std::ranges::stable_sort(report.findings, {}, [&](const Finding& finding) {
    const Finding* last = at_the_end(finding);
    return std::pair(Rank{.is_minor = finding.is_minor,
                          .is_working_memory = finding.is_working_memory,
                          .verdict = finding.verdict},
                     last == nullptr ? PTRDIFF_MAX : last - judged_.findings.data());
  });

  report.doubts.clear();  // the last step has the verdict
  report.warnings.insert(report.warnings.end(), series_.warnings().begin(),
                         series_.warnings().end());
  return listing;
}

/// Whatever grew since the baseline is a candidate; the whole series says which of them go on.
std::vector<Finding> StepSeries::plain_growers(size_t index,
                                               const std::shared_ptr<const Snapshot>& snapshot,
                                               Progress& progress) const {
  if (!baseline_ || index == 0) return {};
  Series pair = *baseline_;
  pair.add(snapshot, {.number = steps()[index].number}, progress);
  std::vector<Finding> findings = judge_growth(pair, {}, progress).findings;
  std::erase_if(findings, [&](const Finding& finding) {
    return !is_from_census(finding) || at_the_end(finding) == nullptr;
  });
  return findings;
}

const Finding* StepSeries::at_the_end(const Finding& finding) const {
  const auto found = std::ranges::find_if(
      judged_.findings, [&](const Finding& last) { return is_same_finding(last, finding); });
  return found == judged_.findings.end() ? nullptr : &*found;
}

void StepSeries::judge_by_the_end(const Snapshot& snapshot, Finding& finding) const {
  if (const Finding* last = at_the_end(finding)) {
    finding.verdict = last->verdict;
    finding.is_minor = last->is_minor;
    finding.is_working_memory = last->is_working_memory;
    finding.growth = last->growth;
    finding.growth->steps_until_full.reset();  // counted from the last step
    return;
  }
  // Without the targets, which the series would take for nodes of its last snapshot.
  finding.growth = growth_of(series_, {.signature = finding.signature});
  judge_by_growth(snapshot, {}, judged_.judged_steps, finding);
}

}  // namespace unpin::gui
