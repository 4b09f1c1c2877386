#include "patch/safe_patches.h"

namespace unpin {
namespace {

constexpr size_t kMostFindingsToPatch = 10;

}  // namespace

void take_first_candidates(Fix& fix, std::span<const Candidates> answers) {
  std::optional<Patch> whole = Patch();
  for (const Candidates& answer : answers) {
    if (answer.patches.empty()) {
      fix.why_no_patch = answer.obstacle.empty()
                             ? "No edit is safe without a trial; `unpin fix` tries some."
                             : answer.obstacle;
      return;
    }
    if (whole) whole = combine(*whole, answer.patches.front());
  }
  if (whole) {
    fix.patch = std::make_shared<const Patch>(std::move(*whole));
  } else {
    fix.why_no_patch = "Its edits overlap.";
  }
}

std::string_view obstacle_to_patch(const Finding& finding) {
  if (finding.is_native() || finding.kind == Kind::Refcount)
    return "The fault is in native code, and unpin edits only Python.";
  if (finding.first_edge() == nullptr) return "No edge that keeps it can be changed from Python.";
  if (finding.is_past() || finding.first_edge()->sample == EdgeId::None)
    return "The last snapshot has none of it; another --steps may.";
  return "";
}

void add_safe_patches(const Snapshot& snapshot, std::span<Finding> findings, Progress& progress,
                      const std::string& python) {
  std::vector<Fix*> fixes;
  std::vector<Rewriter::Question> questions;
  for (Finding& finding : findings.first(std::min(findings.size(), kMostFindingsToPatch))) {
    if (finding.verdict == Verdict::Held || finding.is_minor) continue;
    for (Fix& fix : finding.fixes) {
      fix.why_no_patch = obstacle_to_patch(finding);
      if (!fix.why_no_patch.empty() || fix.edges.empty()) continue;
      fixes.push_back(&fix);
      for (const FixEdge& edge : fix.edges) questions.push_back({&finding, &fix, &edge, {}});
    }
  }
  if (questions.empty()) return;
  const std::vector<Candidates> all =
      Rewriter(snapshot.process, python, progress).ask(snapshot, questions, Rewriter::Wanted::Safe);
  std::span answers(all);
  for (Fix* fix : fixes) {
    take_first_candidates(*fix, answers.first(fix->edges.size()));
    answers = answers.subspan(fix->edges.size());
  }
}

}  // namespace unpin
