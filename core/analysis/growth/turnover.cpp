#include "analysis/growth/turnover.h"

#include <set>

#include "analysis/diagnosis/working_memory.h"

namespace unpin {
namespace {

/// Two rises with no fall may be chance, or a variable that each step replaces by a larger value.
bool may_pile_up(const Growth& growth) {
  const std::vector<uint64_t>& bytes = growth.history;
  return is_leak(growth.trend) || growth.has_paused ||
         (bytes.front() != 0 && std::ranges::is_sorted(bytes) &&
          std::set(bytes.begin(), bytes.end()).size() > 2);
}

/// Whether most of its buffers are new since the snapshot before, in place of those it had then.
bool was_replaced(const Series& series, const Finding& finding) {
  const std::vector<Point> by_age = series.bytes_by_age(finding.targets);
  const uint64_t kept = by_age.end()[-2].value, had = finding.growth->history.end()[-2];
  // The program's own container that has only just been filled may be the start of a leak.
  const FixEdge* edge = finding.first_edge();
  if (had == 0 && edge != nullptr && edge->edges.is_entries() && edge->source.in_user_code)
    return false;
  return 2 * kept < finding.bytes && 2 * kept <= had;
}

}  // namespace

bool turns_over_in_calls(const Series& series, const Finding& finding) {
  const Growth& growth = *finding.growth;
  const FixEdge* edge = finding.first_edge();
  if (finding.is_past()) {
    // Of what has come and gone, only a container that outlasts the calls is worth its own line.
    return finding.kind == Kind::Retained &&
           (edge == nullptr || !edge->edges.is_entries() || edge->edges.native ||
            edge->edges.top.kind == LabelKind::Local);
  }
  if (growth.history.size() < 2) return finding.is_working_memory && !is_leak(growth.trend);
  if (!is_held_by_calls(series.last(), finding) || may_pile_up(growth)) return false;
  // A shape such as a small view wastes memory even though each step replaces it.
  if (finding.looks_like_a_leak && edge != nullptr && edge->reason->suspicion == Suspicion::Always)
    return false;
  // A reused address makes a new buffer look old, so one snapshot's opinion counts too.
  return finding.is_working_memory || was_replaced(series, finding);
}

}  // namespace unpin
