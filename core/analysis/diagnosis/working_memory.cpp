#include "analysis/diagnosis/working_memory.h"

#include "analysis/retention/describe.h"

namespace unpin {
namespace {

/// The class under which capture puts what a thread's C stack points at.
bool is_native_stack(const Snapshot& snapshot, ClassId type) {
  return type != ClassId::None && snapshot.strings[snapshot.classes[type].name] == "native stack";
}

bool is_intermediate_result(const Snapshot& snapshot, const Trace& trace) {
  // A graph also holds the parameters that it was computed from.
  const bool has_graph = std::ranges::any_of(
      trace.path, [&](const Hop& hop) { return snapshot.shape(hop.to) == Shape::Backward; });
  const bool is_plain = std::ranges::none_of(
      trace.path, [&](const Hop& hop) { return snapshot.shape(hop.to) == Shape::Object; });
  const bool is_temporary =
      !trace.path.empty() && snapshot.label(trace.path.front().edge).kind != LabelKind::Local;
  return has_graph ||
         (is_plain && (is_temporary || origin_of(snapshot, trace.start) != Origin::User));
}

}  // namespace

bool is_held_by_calls(const Snapshot& snapshot, const Finding& finding) {
  const auto is_of_a_call = [&](const EdgeClass& edges) {
    return edges.top.kind == LabelKind::Local || is_native_stack(snapshot, edges.top.holder);
  };
  const auto is_in_a_call = [&](const Trace& trace) {
    if (is_native_stack(snapshot, snapshot.class_of[trace.start])) return true;
    // While a call is in C or C++, its arguments have holders there that cannot be seen.
    if (trace.from == Trace::From::NativeCode) return !finding.holders.empty();
    return trace.from == Trace::From::Root && snapshot.shape(trace.start) == Shape::Frame;
  };
  return finding.kind == Kind::Retained && !finding.traces.empty() &&
         std::ranges::all_of(finding.holders, is_of_a_call) &&
         std::ranges::all_of(finding.traces, is_in_a_call);
}

bool looks_like_working_memory(const Snapshot& snapshot, const Finding& finding) {
  return is_held_by_calls(snapshot, finding) &&
         std::ranges::all_of(finding.traces, [&](const Trace& trace) {
           return trace.from != Trace::From::Root || is_intermediate_result(snapshot, trace);
         });
}

}  // namespace unpin
