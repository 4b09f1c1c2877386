#include "analysis/fixes/notebook.h"

#include <algorithm>

#include "analysis/diagnosis/notebook_results.h"

namespace unpin::advice {
namespace {

bool keeps_the_error(const FixEdge& edge) {
  const std::string_view label = edge.edges.label;
  return label.starts_with("sys.last_") || label.ends_with("TB.tb") ||
         label.starts_with("ExecutionResult.error");
}

bool is_in_the_shell(const FixEdge& edge) {
  return edge.edges.label.starts_with("InteractiveShell.user_ns_hidden");
}

/// `_`, `__`, `_12`, `Out` and their copies in the shell.
bool keeps_a_result(const FixEdge& edge) {
  constexpr std::string_view kUnderscore = "__main__._";
  const std::string_view label = edge.edges.label;
  return keeps_notebook_results(label) ||
         (label.starts_with(kUnderscore) &&
          label.find_first_not_of("_0123456789", kUnderscore.size()) == label.npos);
}

}  // namespace

std::string notebook_history(const Fix& fix) {
  if (std::ranges::none_of(fix.edges, is_in_the_shell)) return {};
  std::string text =
      "IPython keeps what a cell shows, in Out, _, __ and more: run %xdel on one of its names, "
      "such as _3 for Out[3], and end such cells with a semicolon.";
  if (std::ranges::any_of(fix.edges, keeps_the_error))
    text += " It keeps the last error's frames too, until another error, such as 1/0.";
  return text;
}

bool is_notebook_history(const FixEdge& edge) {
  return keeps_a_result(edge) || keeps_the_error(edge);
}

}  // namespace unpin::advice
