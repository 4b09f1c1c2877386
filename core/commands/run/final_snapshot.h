#pragma once

#include <functional>

#include "capture/timeline/timeline_log.h"
#include "commands/verbs/verbs.h"
#include "launch/agent.h"
#include "report/text/gpu_text.h"

// What `unpin run` does for --cupti and --on-oom.
namespace unpin {

/// Makes the agent watch for the error, and the CUDA driver load the ledger, as `request` asks.
Result<> prepare_for_gpu(const Request& request, Agent& agent);

/// The one snapshot that is no step: at the program's last out-of-memory error or, for a run with
/// the ledger and without steps, at its end. That of the first error is only saved.
class FinalSnapshot {
 public:
  using Look = std::function<Result<Snapshot>()>;

  FinalSnapshot(const Request& request, Host& host, Look look)
      : request_(request), host_(host), look_(std::move(look)) {}

  /// Whether the run is worth making even if it has no step.
  bool stands_alone() const;

  /// `details` is what follows "oom " in the agent's message.
  void on_error(std::string_view details, const TimelineLog* log);
  /// A program may survive that, so a framework's error still takes its place.
  void on_failed_malloc(uint64_t bytes, const TimelineLog& log);
  void on_end_without_steps(const TimelineLog* log);

  /// Why the snapshot could not be taken or saved.
  const std::optional<Error>& error() const { return error_; }

  /// Nothing if no snapshot was taken. It refers to this object.
  std::optional<GpuMoment> report(bool has_steps) const;

 private:
  void keep(Snapshot snapshot, OutOfMemory error, const TimelineLog* log, const std::string& device,
            uint64_t requested_bytes);

  const Request& request_;
  Host& host_;
  Look look_;
  std::optional<Snapshot> preview_;
  std::optional<Snapshot> snapshot_;
  std::string file_;
  std::optional<FirstError> first_;  // once there has been a second
  bool has_framework_error_ = false;
  std::optional<Error> error_;
};

}  // namespace unpin
