#include "commands/run/final_snapshot.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "analysis/diagnose.h"
#include "analysis/review/suppressions.h"
#include "base/installation.h"
#include "base/text.h"
#include "capture/gpu/ledger_format.h"
#include "capture/timeline/attach.h"
#include "commands/delivery.h"
#include "commands/run/peak_hunt.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHoldersAtTheEnd = 8;
constexpr const char* kInjection = "CUDA_INJECTION64_PATH";

Result<> load_ledger(Agent& agent) {
  const fs::path library = folder_of_libraries() / cupti::kLibraryName;
  if (::access(library.c_str(), R_OK) != 0) {
    return fail(fmt::format("--cupti needs {}, which is not there.", library.string()),
                "Build it with scripts/build, which fetches CUDA's headers.");
  }
  const char* other = std::getenv(kInjection);
  if (other != nullptr && *other != '\0' && file_name(other) != cupti::kLibraryName) {
    return fail(
        fmt::format("{} is already set, to {}, and CUDA loads only one tool.", kInjection, other),
        "Unset it, or leave --cupti out.");
  }
  agent.add_variable(kInjection, library);
  return {};
}

/// The size after "allocate" or "allocating", as PyTorch, JAX and CuPy word it; else 0.
uint64_t bytes_asked_for(const std::string& message) {
  const std::vector<std::string> words =
      absl::StrSplit(absl::StrReplaceAll(message, {{",", ""}, {". ", " "}}), ' ');
  for (size_t index = 0; index + 1 < words.size(); ++index) {
    if (words[index] != "allocate" && words[index] != "allocating") continue;
    const std::string unit = index + 2 < words.size() ? words[index + 2] : "";
    for (const std::string& size : {words[index + 1] + unit, words[index + 1]}) {
      if (const auto bytes = parse_bytes(size.substr(0, size.find_last_not_of('.') + 1)))
        return *bytes;
    }
  }
  return 0;
}

}  // namespace

Result<> prepare_for_gpu(const Request& request, Agent& agent) {
  const Result<> watching =
      request.on_oom ? write_atomically(agent.folder() + "/on-oom", "") : Result<>();
  return watching && request.cupti ? load_ledger(agent) : watching;
}

bool FinalSnapshot::stands_alone() const {
  return snapshot_ || error_ ||
         ((request_.on_oom || request_.cupti) && request_.at.empty() && !request_.every);
}

void FinalSnapshot::on_failed_malloc(uint64_t bytes, const TimelineLog& log) {
  if (has_framework_error_) return;
  if (Result<Snapshot> taken = look_()) {
    keep(std::move(*taken),
         {"MemoryError", fmt::format("malloc could not give {}.", format_bytes(bytes))}, &log,
         "cpu", bytes);
  } else {
    error_ = taken.error();
  }
}

void FinalSnapshot::on_error(std::string_view details, const TimelineLog* log) {
  std::vector<std::string> words = absl::StrSplit(std::string(details), absl::MaxSplits(' ', 2));
  words.resize(3);
  Result<Snapshot> taken = words[0] == "previewed" && preview_ ? std::move(*preview_) : look_();
  preview_.reset();
  if (words[0] == "preview") {
    if (taken) preview_ = std::move(*taken);
    return;
  }
  if (!taken) {
    error_ = taken.error();
    return;
  }
  // A search for the batch size runs out on purpose, so the error that matters may come later.
  if (std::exchange(has_framework_error_, true) && !first_)
    first_ = {*snapshot_->gpu->out_of_memory, file_};
  const std::vector<DeviceBytes> devices = bytes_by_device(*taken, buffer_nodes(*taken));
  const std::string device(devices.empty() ? "cpu" : taken->strings[devices.front().device]);
  keep(std::move(*taken), {printable(words[1]), printable(words[2])}, log, device,
       bytes_asked_for(words[2]));
}

void FinalSnapshot::keep(Snapshot snapshot, OutOfMemory error, const TimelineLog* log,
                         const std::string& device, uint64_t requested_bytes) {
  GpuState gpu = *snapshot.gpu;
  gpu.out_of_memory = std::move(error);
  snapshot_ = std::move(snapshot);
  snapshot_->gpu = std::make_shared<const GpuState>(std::move(gpu));
  attach_timeline_so_far(*snapshot_, log, device, requested_bytes);

  // The file comes at once, because a job that has run out often hangs and is killed.
  std::string file = fs::path(request_.save) /
                     fmt::format("oom-{}{}.unpin", snapshot_->process.pid, first_ ? "-last" : "");
  if (request_.rank) file = request_.rank->put_in(file);
  Progress quiet;
  if (const Result<uint64_t> saved = save_snapshot(*snapshot_, file, quiet); !saved) {
    error_ = saved.error();
    file_.clear();
    return;
  }
  if (std::exchange(file_, file) == file) return;
  host_.print_error(
      fmt::format("The program ran out of memory{}.\n`unpin {} {}` shows what held it.",
                  first_ ? " again" : "", has_framework_error_ ? "gpu" : "peak", printable(file)));
}

void FinalSnapshot::on_end_without_steps(const TimelineLog* log) {
  if (!request_.cupti || snapshot_ || !stands_alone()) return;
  if (Result<Snapshot> taken = look_()) {
    snapshot_ = std::move(*taken);
    if (log != nullptr) attach_allocator_trace(*snapshot_, *log);
  } else {
    error_ = taken.error();
  }
}

std::optional<GpuMoment> FinalSnapshot::report(bool has_steps) const {
  if (!snapshot_) return std::nullopt;
  Progress quiet;
  RetentionGraph retention(*snapshot_, quiet);
  GpuMoment moment{&*snapshot_, file_, account_for_gpus(retention, kHoldersAtTheEnd),
                   diagnose(retention, leak_options(request_))};
  add_patches(*snapshot_, moment.leaks.findings, request_, quiet);
  if (snapshot_->timeline) moment.peak = report_on_peak(*snapshot_, request_, quiet, WithPool::No);
  moment.first = first_;
  if (has_steps) {
    // The report of the steps says what did not match.
    std::vector<Suppression> entries = request_.suppressions;
    suppress(moment.leaks.findings, entries);
  } else {
    review(moment.leaks, request_);
  }
  return moment;
}

}  // namespace unpin
