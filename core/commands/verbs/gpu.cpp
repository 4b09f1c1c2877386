#include "commands/verbs/gpu.h"

#include <fmt/format.h>

#include "base/text.h"
#include "capture/gpu/listing.h"
#include "commands/delivery.h"
#include "report/json/gpu_json.h"

namespace unpin {
namespace {

/// Nothing for a process that runs no Python.
Result<std::optional<GpuReport>> read_gpu_process(const GpuProcess& process, const Request& request,
                                                  Host& host, std::vector<std::string>& warnings) {
  if (!process.is_visible) {
    return fail("It is in another container, or has just ended.",
                "Run unpin on the host, or start the container with --pid=host.");
  }
  const Result<std::unique_ptr<Target>> target = host.open_process(process.pid);
  if (!target) return fail(target.error());
  if (!may_run_python(**target)) return std::nullopt;
  const Result<Snapshot> snapshot = capture(**target, host.progress());
  if (!snapshot) return fail(snapshot.error());
  for (const std::string& warning : snapshot->process.warnings)
    warnings.push_back(fmt::format("In process {}: {}", process.pid, warning));
  if (const std::optional<Error>& gap = snapshot->gpu->pool_gap)
    warnings.push_back(fmt::format("In process {}: {} {}", process.pid, gap->cause, gap->remedy));
  RetentionGraph retention(*snapshot, host.progress());
  return account_for_gpus(retention, request.limit.value_or(1));
}

/// Captures one process at a time, so that memory does not grow with their number.
Result<ExitStatus> run_gpu_survey(const Request& request, Host& host) {
  Result<std::vector<ListedGpu>> gpus = check_output(request).and_then(gpu::list_gpus);
  if (!gpus) return fail(gpus.error());
  std::map<uint64_t, GpuProcess> processes;
  for (const ListedGpu& gpu : *gpus) {
    for (const GpuProcess& process : gpu.processes) processes[process.pid] = process;
  }
  std::map<uint64_t, GpuReport> reports;
  std::vector<std::string> warnings;
  for (const auto& [pid, process] : processes) {
    Result<std::optional<GpuReport>> report = read_gpu_process(process, request, host, warnings);
    if (!report) {
      warnings.push_back(printable(fmt::format("Process {} was not read. {} {}", pid,
                                               report.error().cause, report.error().remedy)));
    } else if (*report) {
      reports[pid] = std::move(**report);
    }
  }
  GpuSurvey survey = survey_gpus(std::move(*gpus), reports);
  survey.warnings.insert(survey.warnings.begin(), warnings.begin(), warnings.end());
  return deliver(request.json ? to_json(survey) : to_text(survey, colour_for(request, host)),
                 request, host);
}

}  // namespace

Result<ExitStatus> run_gpu(const Request& request, Host& host) {
  constexpr uint64_t kHoldersOfEach = 5;
  const bool has_source = !request.file.empty() || !request.core.empty() || request.pid;
  if (request.all && has_source) {
    return fail("--all reads every process on this machine's GPUs, so it takes no SOURCE.",
                "Give only one of them.");
  }
  if (request.all) return run_gpu_survey(request, host);
  if (!has_source && !host.has_selected_process()) {
    return gpu::list_gpus().and_then([&](const std::vector<ListedGpu>& gpus) {
      return deliver(request.json ? to_json(gpus) : to_text(gpus, colour_for(request, host)),
                     request, host);
    });
  }
  return open_source(request, host).and_then([&](const Snapshot& snapshot) {
    RetentionGraph retention(snapshot, host.progress());
    return deliver(snapshot, account_for_gpus(retention, request.limit.value_or(kHoldersOfEach)),
                   request, host);
  });
}

}  // namespace unpin
