#include "commands/verbs/screened_snapshot.h"

#include <fmt/format.h>

#include "analysis/growth/fingerprint.h"
#include "commands/delivery.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

constexpr std::string_view kNoFingerprint = "none";

struct SameFingerprint : std::exception {};

}  // namespace

Result<ExitStatus> run_screened_snapshot(const Request& request, Host& host) {
  if (!request.pid || !request.unless)
    return fail("--unless is about a running process.", "Give --pid PID.");
  const Result<std::unique_ptr<Target>> target = host.open_process(request.pid);
  if (!target) return fail(target.error());

  std::string fingerprint(kNoFingerprint);
  const auto look = [&](const Snapshot& snapshot) {
    fingerprint = fmt::format("{:016x}", fingerprint_of(snapshot, request.only, host.progress()));
    if (fingerprint == *request.unless) throw SameFingerprint();
  };
  // Only the native search tells how much native memory an object has, and which counts are lost.
  const bool needs_search = request.only == Only::Objects;
  CaptureOptions options{.accounts_for_host = false};
  if (!needs_search) options.preview = {look, *request.unless != kNoFingerprint};
  try {
    const Result<Snapshot> snapshot =
        capture_and_count_children(**target, host.progress(), options);
    if (!snapshot) return fail(snapshot.error());
    if (needs_search) look(*snapshot);
    if (const auto saved = save_snapshot(*snapshot, request.output, host.progress()); !saved)
      return fail(saved.error());
  } catch (const SameFingerprint&) {  // NOLINT(bugprone-empty-catch): there is nothing to save
  }
  host.print(fingerprint + "\n");
  return ExitStatus::Done;
}

}  // namespace unpin
