#include "commands/verbs/gpu.h"

#include "capture/gpu/listing.h"
#include "commands/delivery.h"
#include "report/json/gpu_json.h"

namespace unpin {

Result<ExitStatus> run_gpu(const Request& request, Host& host) {
  constexpr uint64_t kHoldersOfEach = 5;
  if (request.file.empty() && request.core.empty() && !request.pid &&
      !host.has_selected_process()) {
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
