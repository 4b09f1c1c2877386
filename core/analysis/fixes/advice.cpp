#include "analysis/fixes/advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/fixes/notebook.h"
#include "analysis/fixes/rules.h"
#include "analysis/review/known_leaks.h"

namespace unpin {
namespace {

using Rule = std::string (*)(const advice::Case&);

Rule rule_for(Reason reason) {
  switch (reason) {
    case Reason::KeyedDict: return advice::keyed_dict;
    case Reason::CacheKey: return advice::cache_key;
    case Reason::ValueHoldsKey: return advice::value_holds_key;
    case Reason::Capture: return advice::capture;
    case Reason::OwnClosure: return advice::own_closure;
    case Reason::BackPointer: return advice::back_pointer;
    case Reason::BoundCallable: return advice::bound_callable;
    case Reason::StoredException: return advice::stored_exception;
    case Reason::Traceback: return advice::traceback;
    case Reason::SpentLocal: return advice::spent_local;
    case Reason::SmallView: return advice::small_view;
    case Reason::KeepsGraph: return advice::keeps_graph;
    case Reason::ContextOutput: return advice::context_output;
    case Reason::GradGraph: return advice::grad_graph;
    case Reason::TraceCapture: return advice::trace_capture;
    case Reason::JitCache: return advice::jit_cache;
    case Reason::Chain: return advice::chain;
    case Reason::Entries: return advice::entries;
    case Reason::CycleEdge: return advice::cycle_edge;
    case Reason::Owner: return advice::owner;
    case Reason::OwnData: break;
  }
  return advice::own_data;
}

std::string advice_for(const Snapshot& snapshot, const Finding& finding, const Fix& fix) {
  if (finding.kind == Kind::Refcount) return advice::lost_count(snapshot, finding);
  std::vector<std::string> sentences;
  if (&fix == &finding.fixes.front()) {
    if (std::string cause = advice::root_cause(snapshot, finding); !cause.empty())
      sentences.push_back(std::move(cause));
  }
  const std::string notebook = advice::notebook_history(fix);
  if (!notebook.empty()) {
    sentences.push_back(notebook);
  } else if (fix.edges.size() > 1) {
    sentences.push_back(fix.edges.size() == 2
                            ? "It takes both changes."
                            : fmt::format("It takes all {} changes.", fix.edges.size()));
  }
  for (const FixEdge& edge : fix.edges) {
    if (!notebook.empty() && advice::is_notebook_history(edge)) continue;
    std::string sentence = rule_for(edge.reason)({snapshot, finding, fix, edge,
                                                  snapshot.unfolded(snapshot.holder(edge.sample)),
                                                  snapshot.shown(snapshot.target[edge.sample])});
    if (std::ranges::find(sentences, sentence) == sentences.end())
      sentences.push_back(std::move(sentence));
  }
  if (finding.bytes != 0 && fix.frees_bytes > finding.bytes + finding.bytes / 20) {
    sentences.emplace_back(
        "That frees more than this finding, since the same edges hold other buffers.");
  }
  if (finding.rest != HolderGroup::Rest::Nothing) {
    const bool is_lost =
        !finding.traces.empty() && snapshot.has(finding.traces.back().start, NodeFlag::Lost);
    sentences.push_back(fmt::format(
        "That alone will not free all of it: {}.",
        is_lost ? "native code took a reference and never released it" : "it has another holder"));
  }
  if (fix.needs_collection)
    sentences.emplace_back("Some of it is then left in a cycle, until gc.collect() runs.");
  return fmt::format("{}", fmt::join(sentences, " "));
}

}  // namespace

void advise(const Snapshot& snapshot, std::span<Finding> findings) {
  for (Finding& finding : findings) {
    for (Fix& fix : finding.fixes) fix.advice = advice_for(snapshot, finding, fix);
    finding.known_leak = recognise(snapshot, finding);
  }
}

}  // namespace unpin
