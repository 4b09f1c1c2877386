#include "debug_console.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <string>
#include <vector>

#include "base/text.h"

namespace unpin {
namespace {

// VS Code's limit is 2,000 characters, and lldb-dap puts the command before its answer.
constexpr size_t kLongestLinkedReport = 1800;

/// The "/FILE:LINE" that ends a line of a report; empty if none does.
std::string site_in(const std::string& line) {
  const size_t start = line.find(" /");
  const size_t colon = line.rfind(':');
  const bool has_site = start != std::string::npos && colon != std::string::npos && start < colon &&
                        parse_number(line.substr(colon + 1));
  return has_site ? line.substr(start + 1) : "";
}

}  // namespace

bool serves_an_editor() {
  const std::string_view program = program_invocation_short_name;
  return program.starts_with("lldb-dap") || program.starts_with("lldb-vscode");  // before LLDB 18
}

void link_sites_of(std::string_view report, lldb::SBDebugger& debugger) {
  FILE* output = debugger.GetOutputFileHandle();
  if (output == nullptr || count_characters(report) <= kLongestLinkedReport) return;
  std::vector<std::string> rows;
  std::string finding;
  for (const std::string& line :
       std::vector<std::string>(absl::StrSplit(std::string(report), '\n'))) {
    if (line.starts_with('#')) finding = line.substr(0, line.find(' ') + 1);
    const std::string site = site_in(line);
    std::string row =
        fmt::format("  {}{} {}\n", finding, line.ends_with(" at " + site) ? "fix at" : "via", site);
    if (!site.empty() && std::ranges::find(rows, row) == rows.end()) rows.push_back(std::move(row));
  }
  if (rows.empty()) return;
  std::fputs("The sites of this report, as links:\n", output);
  for (const std::string& row : rows) std::fputs(row.c_str(), output);
  std::fflush(output);
}

}  // namespace unpin
