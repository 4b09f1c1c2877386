#include "analysis/diagnosis/inspector.h"
#include "analysis/diagnosis/libraries/library.h"

// IPython keeps each result that a cell shows, and the last error, under a dozen names.
namespace unpin::libraries {
namespace {

using Names = std::initializer_list<std::string_view>;

bool starts_at_name(const Snapshot& snapshot, const EdgeClass& edges, Names names) {
  return std::ranges::find(names, snapshot.strings[edges.top.name]) != names.end();
}

bool starts_in_module(const Snapshot& snapshot, const EdgeClass& edges, std::string_view module) {
  return edges.top.kind == LabelKind::Global && scope_name(snapshot, edges.top.scope) == module;
}

bool starts_at_attribute(const Snapshot& snapshot, const EdgeClass& edges, std::string_view type,
                         Names names) {
  return starts_at_name(snapshot, edges, names) &&
         is_subclass(snapshot, edges.top.holder, "IPython", type);
}

bool is_in_the_shell(const Snapshot& snapshot, const EdgeClass& edges) {
  return starts_at_attribute(snapshot, edges, "InteractiveShell", {"user_ns_hidden"});
}

/// `Out`, and the copies of its results in the shell's own objects.
bool is_output_history(const Snapshot& snapshot, const EdgeClass& edges) {
  if (starts_at_attribute(snapshot, edges, "DisplayHook", {"_", "__", "___"}) ||
      starts_at_attribute(snapshot, edges, "ExecutionResult", {"result"}))
    return true;
  const bool is_inside = edges.parent != EdgeClassId::None;
  return is_inside && ((starts_at_name(snapshot, edges, {"Out", "_oh"}) &&
                        starts_in_module(snapshot, edges, "__main__")) ||
                       starts_at_attribute(snapshot, edges, "HistoryManager", {"output_hist"}) ||
                       is_in_the_shell(snapshot, edges));
}

/// The globals `_`, `__`, `_12` and so on.
bool is_output_variable(const Snapshot& snapshot, const EdgeClass& edges) {
  const std::string_view name = snapshot.strings[edges.top.name];
  return edges.parent == EdgeClassId::None && starts_in_module(snapshot, edges, "__main__") &&
         name.starts_with('_') && name.find_first_not_of("_0123456789") == std::string_view::npos;
}

bool is_last_error(const Snapshot& snapshot, const EdgeClass& edges) {
  return (starts_in_module(snapshot, edges, "sys") &&
          starts_at_name(snapshot, edges,
                         {"last_exc", "last_type", "last_value", "last_traceback"})) ||
         (edges.parent == EdgeClassId::None &&
          starts_at_attribute(snapshot, edges, "TBTools", {"tb"})) ||
         starts_at_attribute(snapshot, edges, "ExecutionResult",
                             {"error_in_exec", "error_before_exec"});
}

bool is_history(const Snapshot& snapshot, const EdgeClass& edges) {
  return is_output_history(snapshot, edges) || is_output_variable(snapshot, edges) ||
         is_last_error(snapshot, edges);
}

std::optional<JointRemedy> forget_history(const Snapshot& snapshot, const Fix& fix) {
  const auto has = [&](auto fits) {
    return std::ranges::any_of(fix.edges,
                               [&](const FixEdge& edge) { return fits(snapshot, edge.edges); });
  };
  if (!has(is_in_the_shell)) return std::nullopt;
  std::string text =
      "IPython keeps what a cell shows, in Out, _, __ and more: run %xdel on one of its names, "
      "such as _3 for Out[3], and end such cells with a semicolon.";
  if (has(is_last_error))
    text += " It keeps the last error's frames too, until another error, such as 1/0.";
  return JointRemedy{std::move(text), is_history};
}

/// The history is the edge to cut, since the shell above it cannot be dropped.
std::optional<Nomination> history_on_path(const Path& path) {
  for (size_t step = 0; step < path.steps.size(); ++step) {
    if (!is_output_history(path.retention.snapshot(), path.edges(step))) continue;
    return Nomination{step,
                      {path.steps[step].reason, path_weight::kCertain,
                       "It is where IPython keeps what a cell has shown."}};
  }
  return std::nullopt;
}

}  // namespace

const Library kIPython{.joint_remedy = forget_history};

}  // namespace unpin::libraries

const unpin::Inspector unpin::inspectors::kNotebookHistory{.on_live_path =
                                                               libraries::history_on_path};
