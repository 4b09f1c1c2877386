#include "commands/gpu.h"

#include "base/file.h"
#include "capture/capture.h"
#include "device/listing.h"
#include "formats/gpu_json.h"
#include "formats/gpu_text.h"
#include "formats/snapshot_file.h"

namespace unpin {
namespace {

constexpr uint64_t kHoldersOfEach = 5;

Result<Snapshot> open_source(const Request& request, Host& host) {
  if (!request.file.empty()) return load_snapshot(request.file, host.progress());
  const Result<std::unique_ptr<Target>> target = host.open_process(request.pid);
  if (!target) return fail(target.error());
  return capture(**target, host.progress());
}

Result<std::string> make_report(const Request& request, Host& host) {
  const Colour colour{request.output.empty() && host.shows_colour()};
  if (request.file.empty() && !request.pid && !host.has_selected_process()) {
    return device::list_gpus().map([&](const std::vector<ListedGpu>& gpus) {
      return request.json ? to_json(gpus) : to_text(gpus, colour);
    });
  }
  return open_source(request, host).map([&](const Snapshot& snapshot) {
    Study study(snapshot, host.progress());
    const GpuReport report = account_for_gpus(study, request.limit.value_or(kHoldersOfEach));
    return request.json ? to_json(snapshot, report) : to_text(snapshot, report, colour);
  });
}

}  // namespace

Result<ExitStatus> run_gpu(const Request& request, Host& host) {
  return make_report(request, host).and_then([&](const std::string& text) -> Result<ExitStatus> {
    if (!request.output.empty())
      return write_atomically(request.output, text).map([] { return ExitStatus::Done; });
    host.print(text);
    return ExitStatus::Done;
  });
}

}  // namespace unpin
