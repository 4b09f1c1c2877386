#include <fmt/format.h>

#include "analysis/fixes/rules.h"

namespace unpin::advice {

std::string root_cause(const Snapshot& snapshot, const Finding& finding) {
  if (finding.traces.empty() || finding.verdict == Verdict::Held) return {};
  const Trace& trace = finding.traces.front();
  const Reason reason = finding.fixes.front().edges.front().reason;
  const auto function = [&](NodeId node) {
    return without_locals(scope_name(snapshot, snapshot.scope(node)));
  };

  if (trace.from == Trace::From::Root && snapshot.shape(trace.start) == Shape::Frame &&
      reason > Reason::Entries) {
    return fmt::format(
        "Each is in a call of {} that has not returned: stop and join the threads that should have "
        "ended.",
        function(trace.start));
  }
  for (const Hop& hop : trace.cycle) {
    if (snapshot.shape(hop.to) == Shape::Class)
      return "A class is always a cycle, so one that is made at each call outlives the call.";
  }
  for (const Hop& hop : trace.path) {
    const Label& label = snapshot.label(hop.edge);
    if (reason == Reason::Capture && label.kind == LabelKind::Native &&
        label.name != StringId::Empty)
      return fmt::format("The {} keep the closure.", snapshot.strings[label.name]);
    if (describe_edge(snapshot, hop.edge).starts_with("['CustomGradient-")) {
      return "Each trace of a tf.custom_gradient function registers its gradient, and with it the "
             "graph, for good: trace once and reuse the function.";
    }
    if (reason == Reason::Entries && class_name(snapshot, hop.to) == "coroutine" &&
        snapshot.has(hop.to, NodeFlag::Suspended)) {
      return fmt::format(
          "Each is in a call of {} that still waits: cancel its task, or finish what it awaits.",
          function(hop.to));
    }
  }
  return {};
}

}  // namespace unpin::advice
