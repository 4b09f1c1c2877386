#pragma once

#include <string>

#include "analysis/diagnosis/finding.h"

// One rule for each Reason. A rule looks at the case at hand, so that what it says is true of it.
namespace unpin::advice {

/// A label as it reads inside a sentence: "visit's captured batch" for "visit captures batch".
std::string as_noun(const std::string& label);

struct Case {
  const Snapshot& snapshot;
  const Finding& finding;
  const Fix& fix;
  const FixEdge& edge;
  NodeId holder;  // the ends of one of the edges, as users see them
  NodeId target;

  std::string_view name() const { return snapshot.strings[edge.edges.name]; }
  std::string label() const { return as_noun(edge.edges.label); }
  /// The label without its `[*]` or `[<key>]`.
  std::string container() const { return label().substr(0, label().rfind('[')); }
  bool is_dead() const { return finding.kind != Kind::Retained; }
};

/// What must change before `node` can be weakly referenced; empty when it already can be.
std::string obstacle_to_weak_reference(const Snapshot& snapshot, NodeId node);

/// What the edges do not show, such as a thread that never ends; usually empty.
std::string root_cause(const Snapshot& snapshot, const Finding& finding);

/// Whether the container is one of a torch module's or tensor's tables of hooks.
bool is_hook_table(const Case& at);

/// Whether a trace of the finding has an edge whose name ends so.
bool passes(const Case& at, std::string_view edge_name);

/// The call that gives a view a buffer of its own, in the view's library.
std::string_view how_to_copy(const Snapshot& snapshot, NodeId view);

/// For a Refcount finding, which has no edge.
std::string lost_count(const Snapshot& snapshot, const Finding& finding);

std::string keeps_graph(const Case& at);
std::string context_output(const Case& at);
std::string grad_graph(const Case& at);
std::string trace_capture(const Case& at);
std::string jit_cache(const Case& at);
std::string native_entries(const Case& at);

std::string keyed_dict(const Case& at);
std::string cache_key(const Case& at);
std::string value_holds_key(const Case& at);
std::string entries(const Case& at);

std::string capture(const Case& at);
std::string own_closure(const Case& at);
std::string back_pointer(const Case& at);
std::string bound_callable(const Case& at);
std::string stored_exception(const Case& at);
std::string traceback(const Case& at);
std::string spent_local(const Case& at);
std::string small_view(const Case& at);
std::string chain(const Case& at);
std::string cycle_edge(const Case& at);
std::string owner(const Case& at);
std::string own_data(const Case& at);

}  // namespace unpin::advice
