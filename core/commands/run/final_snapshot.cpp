#include "commands/run/final_snapshot.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "analysis/diagnose.h"
#include "analysis/review/suppressions.h"
#include "base/text.h"
#include "capture/gpu/ledger_format.h"
#include "commands/delivery.h"
#include "commands/installation.h"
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

void FinalSnapshot::on_error(std::string_view details) {
  if (!file_.empty()) return;  // an earlier interpreter of the same command has run out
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
  GpuState gpu = *taken->gpu;
  gpu.out_of_memory = {printable(words[1]), printable(words[2])};
  snapshot_ = std::move(*taken);
  snapshot_->gpu = std::make_shared<const GpuState>(std::move(gpu));

  // The file comes at once, because a job that has run out often hangs and is killed.
  std::string file = fs::path(request_.save) / fmt::format("oom-{}.unpin", snapshot_->process.pid);
  if (request_.rank) file = request_.rank->put_in(file);
  Progress quiet;
  if (const Result<uint64_t> saved = save_snapshot(*snapshot_, file, quiet); !saved) {
    error_ = saved.error();
    return;
  }
  file_ = file;
  host_.print_error(fmt::format(
      "The program ran out of memory.\n`unpin gpu {}` shows what held it.", printable(file)));
}

void FinalSnapshot::on_end_without_steps() {
  if (!request_.cupti || snapshot_ || !stands_alone()) return;
  if (Result<Snapshot> taken = look_()) {
    snapshot_ = std::move(*taken);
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
