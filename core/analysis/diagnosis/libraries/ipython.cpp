#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "analysis/diagnosis/inspector.h"
#include "analysis/diagnosis/libraries/library.h"
#include "base/text.h"
#include "snapshot/cells.h"

// IPython keeps each result that a cell shows, and the last error, under a dozen names.
namespace unpin::libraries {
namespace {

constexpr std::string_view kKeepsShown = "It is where IPython keeps what a cell has shown.";

constexpr Reason kShownValue{"shown value", Role::Owner, EditKind::CallLibrary, Suspicion::Never};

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

/// The shell that runs cells in the module `main`.
NodeId shell_of(const Snapshot& snapshot, NodeId main) {
  return snapshot.follow(snapshot.follow(main, "get_ipython"), "__self__");
}

/// The globals `_`, `__`, `_12` and so on, unless the user has set them, as with `_, n = x.shape`.
bool is_output_variable(const Snapshot& snapshot, const EdgeClass& edges, NodeId main) {
  const std::string_view name = snapshot.strings[edges.top.name];
  if (!is_name_for_output(name) || !starts_in_module(snapshot, edges, "__main__")) return false;
  const NodeId shown =
      value_under(snapshot, snapshot.follow(shell_of(snapshot, main), "user_ns_hidden"), name);
  return shown != NodeId::None && shown == snapshot.follow(main, name);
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

bool is_ipython_history(const Snapshot& snapshot, const EdgeClass& edges, NodeId main) {
  // A script may have an `Out` of its own.
  const auto is_shell = [&](const Class& type) {
    return snapshot.strings[type.module] == "IPython.core.interactiveshell";
  };
  if (starts_at_name(snapshot, edges, {"Out"}) &&
      std::ranges::none_of(snapshot.classes.values(), is_shell))
    return false;
  return is_output_history(snapshot, edges) || is_output_variable(snapshot, edges, main) ||
         is_last_error(snapshot, edges);
}

/// What the edges of one fix are to IPython.
class KeptByShell {
 public:
  KeptByShell(const Snapshot& snapshot, const Finding& finding, const Fix& fix)
      : snapshot_(snapshot), fix_(fix) {
    for (const Trace& trace : finding.traces) {
      if (shell_of(snapshot, trace.start) != NodeId::None) main_ = trace.start;
    }
  }

  bool covers(const FixEdge& edge) const {
    return is_ipython_history(snapshot_, edge.edges, main_);
  }
  bool is_error(const FixEdge& edge) const { return is_last_error(snapshot_, edge.edges); }

  /// Python's own prompt and pytest keep `sys.last_traceback` too, and are no notebook.
  bool has_any() const {
    return !failed_cell().empty() || std::ranges::any_of(fix_.edges, [&](const FixEdge& edge) {
      return covers(edge) && !starts_in_module(snapshot_, edge.edges, "sys");
    });
  }
  bool has_all() const {
    return has_any() &&
           std::ranges::all_of(fix_.edges, [&](const FixEdge& edge) { return covers(edge); });
  }

  /// "Out[3]" for each cell that showed the memory, as far as a variable `_3` says.
  std::vector<std::string> outputs() const {
    std::set<uint64_t> cells;
    for (const FixEdge& edge : fix_.edges) {
      if (!is_output_variable(snapshot_, edge.edges, main_)) continue;
      if (const auto number = parse_number(snapshot_.strings[edge.edges.top.name].substr(1)))
        cells.insert(*number);
    }
    std::vector<std::string> names;
    names.reserve(cells.size());
    for (const uint64_t cell : cells) names.push_back(fmt::format("Out[{}]", cell));
    return names;
  }

  /// The outermost cell in the kept traceback, which is the one that failed.
  std::string_view failed_cell() const {
    for (const FixEdge& edge : fix_.edges) {
      if (!is_error(edge)) continue;
      NodeId entry = snapshot_.target[edge.sample];
      if (snapshot_.shape(entry) == Shape::Exception)
        entry = snapshot_.follow(entry, "__traceback__");
      // IPython's own frames come first. The limit ends a damaged chain.
      constexpr int kMostFrames = 64;
      for (int depth = 0; entry != NodeId::None && depth < kMostFrames; ++depth) {
        const NodeId frame = snapshot_.follow(entry, "tb_frame");
        const ScopeId scope = frame == NodeId::None ? ScopeId::None : snapshot_.scope(frame);
        if (scope_name(snapshot_, scope) == "<module>" &&
            cell_number(snapshot_.strings[snapshot_.scopes[scope].file]))
          return snapshot_.strings[snapshot_.scopes[scope].file];
        entry = snapshot_.follow(entry, "tb_next");
      }
    }
    return {};
  }

 private:
  const Snapshot& snapshot_;
  const Fix& fix_;
  NodeId main_ = NodeId::None;
};

/// Memory that only the history holds is hardly ever wanted.
std::optional<Evidence> suspect_history(RetentionGraph& retention, const Finding& finding,
                                        const FixEdge& edge) {
  const KeptByShell kept(retention.snapshot(), finding, finding.fixes.front());
  if (!kept.covers(edge) || !kept.has_all()) return std::nullopt;
  return Evidence{.weight = fix_weight::kKnownShape,
                  .sentence = kept.is_error(edge) ? "It is where IPython keeps the last error."
                                                  : std::string(kKeepsShown)};
}

std::optional<JointRemedy> forget_history(const Snapshot& snapshot, const Finding& finding,
                                          const Fix& fix) {
  const KeptByShell kept(snapshot, finding, fix);
  if (!kept.has_any()) return std::nullopt;
  const std::vector<std::string> outputs = kept.outputs();
  const std::string output = outputs.empty() ? "Out" : fmt::format("{}", fmt::join(outputs, ", "));
  const std::string_view cell = kept.failed_cell();
  const std::string error = cell.empty() ? "the last error" : fmt::format("the error of {}", cell);

  JointRemedy remedy;
  for (const FixEdge& edge : fix.edges)
    remedy.nouns.push_back(!kept.covers(edge) ? "" : kept.is_error(edge) ? error : output);
  std::vector<std::string> sentences;
  const bool has_error = std::ranges::count(remedy.nouns, error) != 0;
  const bool has_output = std::ranges::count(remedy.nouns, output) != 0;
  if (has_error) {
    sentences.push_back(
        fmt::format("{} failed, and IPython keeps its traceback with every local variable.",
                    cell.empty() ? "A cell" : cell));
  }
  if (has_output)
    sentences.push_back(fmt::format("IPython keeps what a cell shows, as {}.", output));
  sentences.emplace_back("Run unpin.release(), which lets go of that and keeps your variables.");
  // A kernel that is read from outside may not have the package.
  if (has_error && !has_output) sentences.emplace_back("Or run 1/0, and then gc.collect().");
  if (has_output) sentences.emplace_back("A cell that ends with a semicolon shows nothing.");
  remedy.sentence = fmt::format("{}", fmt::join(sentences, " "));
  return remedy;
}

bool is_output_variable_on(const Path& path, size_t step) {
  const Snapshot& snapshot = path.retention.snapshot();
  const EdgeClass& edges = path.edges(step);
  if (path.retention.shell_names() == ShellNames::Ordinary) return false;
  if (edges.kind != LabelKind::Global || !is_name_for_output(snapshot.strings[edges.name]))
    return false;
  return std::ranges::any_of(path.retention.as_captured().region.nodes, [&](NodeId node) {
    const NodeId owner = snapshot.unfolded(node);
    return snapshot.shape(owner) == Shape::Module && is_output_variable(snapshot, edges, owner);
  });
}

/// The history is the edge to cut, since the shell above it cannot be dropped.
std::optional<Nomination> history_on_path(const Path& path) {
  for (size_t step = 0; step < path.steps.size(); ++step) {
    if (is_output_variable_on(path, step))
      return Nomination{step, {&kShownValue, path_weight::kCertain, std::string(kKeepsShown)}};
    if (!is_output_history(path.retention.snapshot(), path.edges(step))) continue;
    return Nomination{step,
                      {path.steps[step].reason, path_weight::kCertain, std::string(kKeepsShown)}};
  }
  return std::nullopt;
}

}  // namespace

const Library kIPython{.joint_remedy = forget_history,
                       .suspect_edge = suspect_history,
                       .is_history = is_ipython_history};

}  // namespace unpin::libraries

const unpin::Inspector unpin::inspectors::kNotebookHistory{.on_live_path =
                                                               libraries::history_on_path};
