#include "report/diagram/graphviz.h"

#include <fmt/format.h>

#include "base/child_process.h"
#include "base/installation.h"
#include "base/text.h"

namespace unpin {

Result<std::string> find_graphviz(const GraphvizUse& use) {
  // The viewer's wheel brings its own.
  if (std::optional<std::string> program = find_program("dot", {folder_of_libraries()}))
    return std::move(*program);
  return fail(
      "Graphviz's `dot` is not on the PATH.",
      fmt::format(
          "Install it (`sudo apt install graphviz` or `pip install 'unpin[viewer]'`), or {}.",
          use.do_without));
}

Result<std::string> render_with_graphviz(const std::string& graph, const std::string& format,
                                         Progress& progress, const GraphvizUse& use) {
  Result<std::string> program = find_graphviz(use);
  if (!program) return program;
  const auto failed = [&](std::string_view why) {
    return fail(fmt::format("{} failed: {}.", *program, why),
                fmt::format("{}, reinstall Graphviz, or {}.", use.draw_less, use.do_without));
  };
  ChildProcess dot{.command = {*program, "-T" + format},
                   .input = graph,
                   .stage = "drawing",
                   .time_limit = use.time_limit};
  if (format == "png") dot.command.emplace_back("-Gdpi=144");
  Result<ChildProcess::Ending> ending = dot.run(progress);
  if (!ending) return failed(ending.error().cause);
  if (ending->timed_out) return failed(fmt::format("no layout after {} s", use.time_limit.count()));
  if (ending->succeeded && !ending->output.empty()) return std::move(ending->output);
  const std::string& complaint = ending->errors;
  return failed(complaint.empty()
                    ? "it drew nothing"
                    : shorten(printable(complaint.substr(0, complaint.find('\n'))), 200));
}

}  // namespace unpin
