#include "commands/doctor/doctor.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/installation.h"
#include "commands/delivery.h"
#include "commands/doctor/checks.h"
#include "commands/verbs/view.h"

namespace unpin {

Result<ExitStatus> run_doctor(const Request& request, Host& host) {
  using namespace doctor;
  if (!request.operands.empty()) {
    return fail(fmt::format("'{}' is one argument too many.", request.operands.front()),
                "Name a process with --pid PID.");
  }
  const std::filesystem::path lib = folder_of_libraries();
  std::vector<Check> checks{
      {"ptrace", check_tracing(TracingRights::ours())},
      {"lldb", check_lldb(lib / "libunpin_lldb.so", host.progress())},
      {"graphviz", check_graphviz(host.progress())},
      {"viewer", find_viewer().map([](const std::string& path) { return path + " is there."; })},
      {"display", check_display()},
      {"cupti", check_cupti(lib / "libunpin_cupti.so")},
      {"nvml", check_nvml()}};
  if (request.pid || host.has_selected_process())
    std::ranges::move(check_process(open_source(request, host)), std::back_inserter(checks));
  return deliver(request.json ? to_json(checks) : to_text(checks), request, host);
}

}  // namespace unpin
