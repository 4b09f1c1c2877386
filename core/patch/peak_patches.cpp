#include "patch/peak_patches.h"

#include "analysis/diagnosis/libraries/library.h"
#include "patch/safe_patches.h"

namespace unpin {
namespace {

std::string_view name_of_peak_edit(WasteKind kind, const FixEdge& edge) {
  switch (kind) {
    case WasteKind::UnusedGraph: return "skip_graph";
    case WasteKind::StaleGradients: return "clear_gradients_sooner";
    case WasteKind::FailedAttempt: return "clear_frames";
    case WasteKind::ViewedBase: return "copy_view";
    default:
      return edge.edges.kind == LabelKind::Attribute ? "release_attribute" : "release_variable";
  }
}

nlohmann::json facts_of_waste(const Snapshot& snapshot, WasteKind kind, const FixEdge& edge,
                              const Placer& place) {
  nlohmann::json facts = facts_of_reference(snapshot, edge, place);
  facts["edit"] = name_of_peak_edit(kind, edge);
  facts["has_only_own_rules"] = true;
  if (kind != WasteKind::ViewedBase) return facts;
  const std::string_view copy =
      libraries::ask(&Library::copy_expression, snapshot, snapshot.target[edge.sample]);
  facts["copy_expression"] = copy.empty() ? "view.clone()" : copy;
  facts["target"]["shape"] = "tensor";
  return facts;
}

}  // namespace

void add_peak_patches(const Snapshot& snapshot, PeakReport& report, Rewriter& rewriter,
                      Rewriter::Wanted wanted) {
  std::vector<Rewriter::Facts> questions;
  for (const PeakFix& fix : report.fixes) {
    for (size_t index = 0; index < fix.kinds.size(); ++index) {
      questions.emplace_back([&snapshot, &fix, index](const Placer& place) {
        return facts_of_waste(snapshot, fix.kinds[index], fix.fix.edges[index], place);
      });
    }
  }
  if (questions.empty()) return;
  const std::vector<Candidates> all = rewriter.ask(snapshot, questions, wanted);
  std::span answers(all);
  for (PeakFix& fix : report.fixes) {
    take_first_candidates(fix.fix, answers.first(fix.kinds.size()));
    if (fix.editing == Editing::ByHand ||
        (fix.editing == Editing::NeedsTrial && wanted == Rewriter::Wanted::Safe)) {
      fix.fix.patch = nullptr;
      fix.fix.why_no_patch = fix.editing == Editing::ByHand
                                 ? "unpin has no edit for this shape of code."
                                 : "No edit is safe without a trial; `unpin fix --peak` tries one.";
    }
    if (fix.fix.patch) {
      const auto marked = std::make_shared<Patch>(*fix.fix.patch);
      marked->is_for_peak = true;
      fix.fix.patch = marked;
    }
    answers = answers.subspan(fix.kinds.size());
  }
}

}  // namespace unpin
