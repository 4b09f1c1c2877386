#include "commands/fix/repairer.h"

#include <fmt/format.h>

#include "base/text.h"
#include "commands/fix/search.h"

namespace unpin {
namespace {

constexpr size_t kMostLeaksToFix = 8;

void put_in_first_fix(Finding& finding, const PatchSearch::Solution& solution) {
  const auto names_it = [&](const Fix& fix) {
    return !fix.edges.empty() &&
           fix.edges.front().edges.identity == solution.edges.front().edges.identity;
  };
  // After an earlier patch, a leak may have other fixes than it had in the first run.
  auto fix = std::ranges::find_if(finding.fixes, names_it);
  if (fix == finding.fixes.end())
    fix = finding.fixes.insert(fix, Fix{.frees_bytes = finding.bytes});
  std::rotate(finding.fixes.begin(), fix, fix + 1);
  Fix& first = finding.fixes.front();
  first.edges = solution.edges;
  first.patch = std::make_shared<const Patch>(solution.patch);
  first.advice =
      solution.patch.summary + (solution.patch.caveat.empty() ? "" : " " + solution.patch.caveat);
  if (solution.fix != 0) finding.evidence.clear();  // it spoke for another edge
  finding.confidence = Confidence::Proven;
  finding.evidence.insert(finding.evidence.begin(), "A run with the patch did not leak it.");
}

class Repairer {
 public:
  Repairer(FinishedRun& first, Runs& runs, const Request& request, Host& host)
      : first_(first),
        rewriter_(first.snapshot->process, request.python, host.progress()),
        means_{request, host, runs, rewriter_} {}

  Repairs repair_all() && {
    for (size_t index = 0; index < first_.report.findings.size(); ++index) {
      if (is_to_be_fixed(first_.report.findings[index]))
        repairs_.leaks.push_back({.finding = index});
    }
    const size_t count = std::min(repairs_.leaks.size(), kMostLeaksToFix);
    for (Repair& later : std::span(repairs_.leaks).subspan(count))
      later.obstacle = fmt::format("Only the first {} leaks are tried at a time.", kMostLeaksToFix);
    solutions_.resize(repairs_.leaks.size());
    size_t done = 0;
    try {
      for (; done < count; ++done) solutions_[done] = solve(repairs_.leaks[done]);
      for (size_t index = 0; index < count; ++index)
        work_around(repairs_.leaks[index], solutions_[index]);
    } catch (const Interrupted&) {
      repairs_.was_interrupted = true;
      for (; done < count; ++done) repairs_.leaks[done].obstacle = "The trials were interrupted.";
    }
    conclude();
    return std::move(repairs_);
  }

 private:
  const FinishedRun& latest() const { return patched_ ? *patched_ : first_; }

  const Finding* in_run(const FinishedRun& run, const Repair& repair) const {
    const std::string& signature = first_.report.findings[repair.finding].signature;
    const auto same = std::ranges::find(run.report.findings, signature, &Finding::signature);
    if (&run == &first_) return &first_.report.findings[repair.finding];
    return same != run.report.findings.end() && is_to_be_fixed(*same) ? &*same : nullptr;
  }

  std::optional<PatchSearch::Solution> solve(Repair& repair) {
    const Finding* leak = in_run(latest(), repair);
    if (leak == nullptr) {
      repair.obstacle = "It needs none: it ends with the patch of an earlier leak.";
      return std::nullopt;
    }
    std::optional<PatchSearch::Solution> solution =
        PatchSearch(means_, latest(), *leak, accepted_, repair).find_patch();
    if (!solution) return solution;
    accepted_ = combine(accepted_, solution->patch).value_or(accepted_);
    patched_ = std::move(solution->outcome);
    return solution;
  }

  /// It must pass with the library as it is installed, so only the user's own edits go with it.
  void work_around(Repair& repair, const std::optional<PatchSearch::Solution>& solution) {
    const Finding& leak = first_.report.findings[repair.finding];
    const bool is_librarys = solution ? !solution->patch.is_all_users()
                                      : leak.library && in_run(latest(), repair) != nullptr;
    if (!is_librarys) return;
    const Patch own = combine(accepted_.part_in(""), workarounds_).value_or(Patch());
    repair.workaround = PatchSearch(means_, first_, leak, own, repair).find_workaround();
    if (repair.workaround)
      workarounds_ = combine(workarounds_, *repair.workaround).value_or(workarounds_);
  }

  void conclude() {
    for (size_t index = 0; index < solutions_.size(); ++index) {
      const Repair& repair = repairs_.leaks[index];
      Finding& finding = first_.report.findings[repair.finding];
      if (solutions_[index]) put_in_first_fix(finding, *solutions_[index]);
      if (!finding.fixes.empty()) finding.fixes.front().why_no_patch = repair.obstacle;
    }
    repairs_.own = combine(accepted_.part_in(""), workarounds_).value_or(accepted_.part_in(""));
    repairs_.upstream = accepted_;
    std::erase_if(repairs_.upstream.edits,
                  [](const LineEdit& edit) { return edit.file->package.empty(); });
  }

  FinishedRun& first_;
  Rewriter rewriter_;
  PatchSearch::Means means_;
  Repairs repairs_;
  std::vector<std::optional<PatchSearch::Solution>> solutions_;  // one for each of the repairs
  Patch accepted_;
  Patch workarounds_;
  std::shared_ptr<const FinishedRun> patched_;  // the run with `accepted_`
};

}  // namespace

void repair_leaks(FinishedRun& first, Runs& runs, const Request& request, Host& host) {
  Repairs repairs = Repairer(first, runs, request, host).repair_all();
  first.report.repairs = std::move(repairs);
}

}  // namespace unpin
