#include "commands/run/peak_hunt.h"

#include <fmt/format.h>

#include <filesystem>

#include "base/text.h"
#include "capture/timeline/attach.h"
#include "patch/peak_patches.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

constexpr std::string_view kEndedAbruptly =
    "Python did not shut down as usual. If the script replaces itself with exec, give unpin the "
    "command that it runs.";

}  // namespace

Result<std::optional<PeakHunt>> PeakHunt::prepare(const Request& request, Agent& agent,
                                                  sampler::Stops stops) {
  if (!request.device.empty() && !request.peak)
    return fail("--device says whose peak to explain.", "Add --peak.");
  if (request.peak && request.no_native_stacks) {
    return fail("--peak needs the sampler, which --no-native-stacks leaves out.",
                "Give only one of them.");
  }
  if (!request.peak && (!request.on_oom || request.no_native_stacks)) return std::nullopt;
  const std::optional<sampler::Device> device =
      request.device.empty() ? sampler::Device::Any : device_called(request.device);
  if (!device) {
    return fail(fmt::format("'{}' is no device.", printable(request.device)),
                "Give --device cpu, or one such as cuda:0.");
  }
  // A program may try a size that it can do without.
  constexpr uint8_t kMostFailures = 5;
  Result<TimelineLog> log =
      TimelineLog::make({request.peak ? stops : sampler::Stops::Never,
                         request.on_oom ? kMostFailures : uint8_t{0}, *device});
  if (!log) return fail(log.error());
  agent.add_variable(sampler::kLogVariable, log->path());
  return PeakHunt(std::move(*log), *device, stops == sampler::Stops::ForDebugger);
}

void PeakHunt::consider(const TimelineLog::Stop& stop, const Look& look) {
  if (Result<Snapshot> snapshot = look()) {
    best_.insert_or_assign(stop.device, Best{stop, std::move(*snapshot)});
  } else {
    error_ = snapshot.error();
  }
}

std::optional<sampler::Device> PeakHunt::chosen_device() const {
  for (const TimelineLog::High& high : log_.highs()) {
    if (device_ == sampler::Device::Any || device_ == high.device) return high.device;
  }
  return std::nullopt;
}

void PeakHunt::on_exit(const Look& look) {
  has_seen_exit_ = true;
  const std::optional<sampler::Device> device = chosen_device();
  if (!device || best_.contains(*device) || at_exit_) return;
  if (Result<Snapshot> snapshot = look()) {
    attach_timeline_so_far(*snapshot, &log_, name_of_device(*device), std::nullopt);
    at_exit_ = std::move(*snapshot);
  } else {
    error_ = snapshot.error();
  }
}

Result<PeakMomentReport> PeakHunt::conclude(const Request& request, bool ran_to_end,
                                            Progress& progress) const {
  if (log_.pid() == 0) {
    return fail(
        "No timeline was recorded: unpin's sampler did not get into a Python that it knows.",
        "It needs a dynamically linked CPython with no sanitizer, and no allocator that a "
        "script preloads before it. `unpin doctor` checks the installation.");
  }
  const std::optional<sampler::Device> device = chosen_device();
  if (!device) {
    return fail(fmt::format("The program allocated no large block{}.",
                            request.device.empty() ? "" : " on " + request.device),
                "On a device, only PyTorch's blocks are seen.");
  }
  const auto best = best_.find(*device);
  if (best == best_.end() && !at_exit_) {
    return fail(error_.value_or(
        Error{"The program ended before a snapshot could be taken.", std::string(kEndedAbruptly)}));
  }
  const auto snapshot =
      std::make_shared<Snapshot>(best == best_.end() ? *at_exit_ : best->second.snapshot);
  if (best != best_.end()) attach_timeline(*snapshot, log_, best->second.stop, ran_to_end);
  PeakMomentReport found{snapshot, report_on_peak(*snapshot, request, progress)};
  if (ran_to_end && !has_seen_exit_ && !is_in_debugger_)
    found.report.warnings.emplace_back(kEndedAbruptly);
  if (request.save.empty()) return found;
  std::string file = std::filesystem::path(request.save) / "peak.unpin";
  if (request.rank) file = request.rank->put_in(file);
  if (const Result<uint64_t> saved = save_snapshot(*snapshot, file, progress)) {
    found.report.file = file;
  } else {
    found.report.warnings.push_back(printable(saved.error().cause + " " + saved.error().remedy));
  }
  return found;
}

PeakReport report_on_peak(const Snapshot& snapshot, const Request& request, Progress& progress,
                          WithPool with_pool) {
  constexpr size_t kPinsAtThePeak = 3;
  RetentionGraph retention(snapshot, progress);
  PeakReport report = explain_peak(retention);
  if (with_pool == WithPool::Yes && snapshot.gpu && report.device.starts_with("cuda:")) {
    report.fragmentation = explain_fragmentation(
        retention, *snapshot.gpu, PoolUse(retention, *snapshot.gpu), report.device, kPinsAtThePeak);
  }
  if (request.wants_patches) {
    Rewriter rewriter(snapshot.process, request.python, progress);
    add_peak_patches(snapshot, report, rewriter, Rewriter::Wanted::Safe);
  }
  return report;
}

}  // namespace unpin
