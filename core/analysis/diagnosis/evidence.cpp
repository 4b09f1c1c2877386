#include "analysis/diagnosis/evidence.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace unpin {
namespace {

std::string what_was_seen(const Observation& seen) {
  const std::string place = fmt::format("line {} in {}", seen.statement.line, seen.function);
  switch (seen.kind) {
    case StoreKind::Filled: return fmt::format("In a watched step, {} changed it in place.", place);
    case StoreKind::Handed:
      return fmt::format("In a watched step, {} was the last to pass its target to native code.",
                         place);
    case StoreKind::Stored: break;
  }
  return fmt::format("In a watched step, {} stored it{}.", place,
                     seen.times == 1 ? "" : " " + counted(seen.times, "time"));
}

/// Never empty. Evidence without weight is told only for want of better.
std::vector<std::string> sentences_for(const FixEdge& edge) {
  constexpr size_t kMostSentences = 3;
  std::vector<std::string> sentences;
  if (edge.observation) sentences.push_back(what_was_seen(*edge.observation));
  for (const Evidence& evidence : edge.evidence) {
    if (evidence.weight > 0 && sentences.size() < kMostSentences)
      sentences.push_back(evidence.sentence);
  }
  const auto weightless = std::ranges::find(edge.evidence, 0, &Evidence::weight);
  if (sentences.empty()) {
    sentences.push_back(weightless == edge.evidence.end()
                            ? "Removing this reference frees the memory."
                            : weightless->sentence);
  }
  return sentences;
}

/// Where many edges have the same evidence, it is told once.
std::vector<std::string> sentences_for(const Fix& fix) {
  constexpr ptrdiff_t kMany = 3;
  std::vector<std::vector<std::string>> of_edges;
  of_edges.reserve(fix.edges.size());
  for (const FixEdge& edge : fix.edges) of_edges.push_back(sentences_for(edge));
  if (of_edges.size() == 1) return of_edges.front();
  std::vector<std::string> sentences;
  for (size_t index = 0; index < of_edges.size(); ++index) {
    const std::vector<std::string>& own = of_edges[index];
    std::string subject = fix.edges[index].edges.label;
    if (const ptrdiff_t alike = std::ranges::count(of_edges, own); alike >= kMany) {
      if (&*std::ranges::find(of_edges, own) != &own) continue;
      subject += fmt::format(" and {} more", alike - 1);
    }
    sentences.push_back(fmt::format("{}: {}", subject, own.front()));
    sentences.insert(sentences.end(), own.begin() + 1, own.end());
  }
  return sentences;
}

/// Why the collector leaves a dead cycle.
std::string what_hides_it(const Snapshot& snapshot, const Trace& trace) {
  for (const Hop& hop : trace.cycle) {
    const NodeId holder = snapshot.holder(hop.edge);
    const Label& label = snapshot.label(hop.edge);
    if (snapshot.has(holder, NodeFlag::Frozen))
      return "gc.freeze() has put the cycle out of the collector's reach.";
    if (!label.flags.has(LabelFlag::Hidden) && snapshot.has(holder, NodeFlag::Tracked)) continue;
    const std::string edge =
        is_entry(label.kind) ? fmt::format("its reference to the {}", class_name(snapshot, hop.to))
                             : describe_edge(snapshot, hop.edge);
    return fmt::format("{} hides {} from the collector.", class_name(snapshot, hop.from), edge);
  }
  return {};
}

std::string for_want_of_an_edge(const Finding& finding) {
  if (finding.is_native()) {
    return finding.kind == Kind::Refcount
               ? "A search of all memory finds no pointer to the blocks."
               : "Native code points at the blocks, and no Python object leads to them.";
  }
  if (finding.kind == Kind::Refcount)
    return "Its reference count is higher than the references that a search of all memory finds.";
  return finding.rest == HolderGroup::Rest::Native
             ? "Its reference count shows an owner that unpin cannot see."
             : "Python code cannot remove any reference that holds it.";
}

Confidence confidence_in(const Snapshot& snapshot, const Finding& finding) {
  if (finding.growth && is_leak(finding.growth->trend)) return Confidence::Observed;
  if (finding.verdict == Verdict::Held) return Confidence::Guess;
  const auto is_guess = [&](const Hop& hop) { return snapshot.label(hop.edge).is_guess(); };
  const bool has_guess = std::ranges::any_of(finding.traces, [&](const Trace& trace) {
    return std::ranges::any_of(trace.cycle, is_guess) || std::ranges::any_of(trace.path, is_guess);
  });
  if (is_dead_cycle(finding.kind)) return has_guess ? Confidence::Likely : Confidence::Observed;
  return has_guess && finding.kind == Kind::Retained ? Confidence::Guess : Confidence::Likely;
}

}  // namespace

void sum_up_evidence(const Snapshot& snapshot, Finding& finding) {
  finding.confidence = confidence_in(snapshot, finding);
  const auto add = [&](std::string sentence) {
    if (!sentence.empty() && std::ranges::count(finding.evidence, sentence) == 0)
      finding.evidence.push_back(std::move(sentence));
  };
  if (finding.first_edge() == nullptr) {
    add(for_want_of_an_edge(finding));
  } else {
    const Fix& fix = finding.fixes.front();
    std::ranges::move(sentences_for(fix), std::back_inserter(finding.evidence));
    for (const FixEdge& edge : fix.replaced)
      add(fmt::format(edge.edges.native
                          ? fmt::runtime("The other {} have them only under weak keys.")
                          : fmt::runtime("{} holds the same, but adds nothing from step to step."),
                      edge.edges.label));
  }
  if (finding.kind == Kind::Uncollectable && !finding.traces.empty())
    add(what_hides_it(snapshot, finding.traces.front()));
}

}  // namespace unpin
