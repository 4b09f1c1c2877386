#include <fmt/format.h>

#include "analysis/diagnosis/libraries/library.h"
#include "analysis/fixes/wording.h"

namespace unpin::advice {

std::string root_cause(const Snapshot& snapshot, const Finding& finding) {
  if (finding.traces.empty() || finding.first_edge() == nullptr || finding.verdict == Verdict::Held)
    return {};
  const Trace& trace = finding.traces.front();
  const FixEdge& cut = *finding.first_edge();
  if (trace.from == Trace::From::Root && snapshot.shape(trace.start) == Shape::Frame &&
      cut.reason->is_ordinary()) {
    return fmt::format(
        "Each is in a call of {} that has not returned: stop and join the threads that should have "
        "ended.",
        without_locals(scope_name(snapshot, snapshot.scope(trace.start))));
  }
  for (const Hop& hop : trace.cycle) {
    if (snapshot.shape(hop.to) == Shape::Class)
      return "A class is always a cycle, so one that is made at each call outlives the call.";
  }
  for (const Hop& hop : trace.path) {
    const Label& label = snapshot.label(hop.edge);
    if (cut.is(reasons::kCapture) && label.kind == LabelKind::Native &&
        label.name != StringId::Empty)
      return fmt::format("The {} keep the closure.", snapshot.strings[label.name]);
    if (std::string cause = libraries::ask(&Library::cause, snapshot, hop, cut); !cause.empty())
      return cause;
  }
  return {};
}

}  // namespace unpin::advice
