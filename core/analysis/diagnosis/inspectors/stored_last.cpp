// The store that closes a cycle is the last one.
#include "analysis/diagnosis/candidate.h"
#include "analysis/diagnosis/inspector.h"

namespace unpin::inspectors {
namespace {

std::optional<Evidence> closes_cycle(const Candidate& at) {
  constexpr size_t kMostCompared = 32;
  if (!at.facts.is_on_cycle || !at.suspects.observation(at.culprit.edges)) return std::nullopt;
  const uint32_t own = at.suspects.observation(at.culprit.edges)->order;
  size_t compared = 0;
  bool has_earlier = false;
  for (const auto& [id, facts] : at.suspects.classes()) {
    if (!facts.is_on_cycle) continue;
    if (++compared > kMostCompared) return std::nullopt;
    const std::optional<Observation>& other = at.suspects.observation(id);
    if (other && other->kind == StoreKind::Stored && other->order > own) return std::nullopt;
    has_earlier |= other && other->order < own;
  }
  if (!has_earlier) return std::nullopt;
  return Evidence{.weight = fix_weight::kHint,
                  .sentence = "It was stored last, and so closed the cycle."};
}

}  // namespace

const Inspector kStoredLast{.on_candidate = closes_cycle};

}  // namespace unpin::inspectors
