#include "analysis/diagnosis/verdict.h"

namespace unpin {
namespace {

/// Libraries have many small caches that prune themselves, and programs log their losses.
bool is_harmless_growth(const Snapshot& snapshot, const Finding& finding) {
  const auto is_number = [&](NodeId node) {
    return snapshot.shape(node) == Shape::Scalar || snapshot.shape(node) == Shape::Integer;
  };
  const FixEdge* edge = finding.first_edge();
  const bool is_users = edge != nullptr && edge->source.in_user_code;
  return finding.is_minor && (!is_users || std::ranges::all_of(finding.targets, is_number));
}

}  // namespace

Verdict verdict_on(const Snapshot& snapshot, const Finding& finding, StepsSeen steps) {
  const bool is_reachable = finding.kind == Kind::Retained;
  if (finding.is_past()) return is_reachable ? Verdict::Held : Verdict::Suspect;
  if (!is_reachable) return Verdict::Leak;
  if (finding.is_working_memory) return Verdict::Held;
  const Verdict by_its_shape = finding.looks_like_a_leak ? Verdict::Suspect : Verdict::Held;
  if (!finding.growth) return by_its_shape;

  switch (finding.growth->trend) {
    case Trend::EveryStep:
    case Trend::LowWater:
      return is_harmless_growth(snapshot, finding) ? Verdict::Suspect : Verdict::Leak;
    case Trend::EndsWithCall:
      // A history that each step averages looks like a cache that each step attends to.
      return steps.program_ended && !finding.growth->adds_buffers ? Verdict::Held
                                                                  : Verdict::Suspect;
    case Trend::Unsure:
    case Trend::Filling: return Verdict::Suspect;
    case Trend::Levelled:
      // Work may have stopped, and the growth with it.
      if (finding.growth->has_paused) return Verdict::Suspect;
      break;
    case Trend::Flat:
    case Trend::Sawtooth: break;
  }
  // A container is suspected only because it might grow, and the steps have shown that it does not.
  const FixEdge* edge = finding.first_edge();
  const bool is_container = edge != nullptr && edge->is(reasons::kEntries);
  return is_container && steps.judged_steps > 1 ? Verdict::Held : by_its_shape;
}

}  // namespace unpin
