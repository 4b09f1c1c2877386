#include <fmt/format.h>

#include <set>

#include "analysis/peak/finders.h"

namespace unpin {
namespace {

/// The frames of a traceback, the handler's first.
std::vector<NodeId> frames_in_traceback(const Snapshot& snapshot, NodeId traceback) {
  std::vector<NodeId> frames;
  for (std::set<NodeId> seen; traceback != NodeId::None && seen.insert(traceback).second;
       traceback = snapshot.follow(traceback, "tb_next")) {
    const NodeId frame = snapshot.follow(traceback, "tb_frame");
    if (frame != NodeId::None) frames.push_back(frame);
  }
  return frames;
}

/// The running frame that a frame object stands for; null if that has ended.
const RunningFrame* running_as(const Snapshot& snapshot, NodeId object) {
  const auto found = std::ranges::find(snapshot.running_frames, object, [&](const auto& frame) {
    return snapshot.follow(frame.node, "<frame object>");
  });
  return found == snapshot.running_frames.end() ? nullptr : &*found;
}

void add_failed_attempt(const PeakMoment& peak, NodeId exception, NodeId traceback, Wastes& found) {
  const Snapshot& snapshot = peak.snapshot;
  const std::vector<NodeId> frames = frames_in_traceback(snapshot, traceback);
  const RunningFrame* handler = frames.empty() ? nullptr : running_as(snapshot, frames.front());
  if (handler == nullptr || snapshot.stacks[handler->stack].scope == ScopeId::None) return;
  const StackFrame at = snapshot.stacks[handler->stack];
  Waste waste{.kind = WasteKind::FailedAttempt};
  for (const NodeId frame : std::span(frames).subspan(1)) {
    for (const Link* link : peak.links_from(frame)) {
      if (snapshot.strings[snapshot.label(link->edge).name] != "f_back")
        waste.cut.push_back(link->edge);
    }
  }
  const std::string function(without_locals(scope_name(snapshot, at.scope)));
  waste.edge.edges.label = fmt::format("the traceback of the {} that {}() is handling",
                                       class_name(snapshot, exception), function);
  waste.edge.source.sites = {peak.location(at.scope, at.line)};
  waste.advice = fmt::format(
      "Line {} runs inside the except block, where the exception still has the failed attempt's "
      "frames and their locals. Retry after the block, or first call traceback.clear_frames(). "
      "Deleting the exception's name is not enough.",
      at.line);
  waste.time_for = [&rounds = peak.rounds, scope = at.scope](uint32_t, uint32_t youngest) {
    return rounds.end_of_statement(youngest, scope);
  };
  if (!waste.cut.empty()) found.push_back(std::move(waste));
}

}  // namespace

void find_failed_attempts(const PeakMoment& peak, Wastes& found) {
  const Snapshot& snapshot = peak.snapshot;
  for (const NodeId node : peak.region.nodes) {
    if (snapshot.shape(node) != Shape::Thread && snapshot.shape(node) != Shape::Generator) continue;
    const NodeId exception = snapshot.follow(node, "<handled exception>");
    if (exception != NodeId::None && snapshot.shape(exception) == Shape::Exception)
      add_failed_attempt(peak, exception, snapshot.follow(exception, "__traceback__"), found);
  }
}

}  // namespace unpin
