#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/file.h"
#include "capture/sampler/timeline_format.h"

namespace unpin {

/// unpin's end of the log that the sampler writes. The program can write to all of it, so nothing
/// in it is trusted.
class TimelineLog {
 public:
  struct Settings {
    sampler::Stops stops_at_highs = sampler::Stops::Never;
    uint8_t stops_at_failures = 0;
    sampler::Device device = sampler::Device::Any;
  };

  /// An allocation in which a thread of the program waits.
  struct Stop {
    sampler::StopCause cause = sampler::StopCause::None;
    uint32_t block = 0;
    sampler::Device device = sampler::Device::Host;
    uint64_t failed_bytes = 0;
  };

  struct High {
    sampler::Device device;
    uint64_t bytes;
  };

  static Result<TimelineLog> make(Settings settings);

  /// The value of `sampler::kLogVariable` for a program that is to write it.
  std::string path() const;
  /// Of the process that writes it; 0 if none does.
  uint64_t pid() const { return log_->header.pid; }

  std::optional<Stop> pending_stop() const;
  /// Lets the waiting thread go on.
  void answer() const;

  std::span<const sampler::LoggedBlock> blocks() const;
  std::span<const sampler::LoggedEvent> events() const;
  /// Innermost first. Stacks count from 1.
  std::span<const sampler::LoggedFrame> frames_of(uint16_t stack) const;
  bool is_full() const { return log_->header.is_full; }
  /// The most that each device has had in use, the largest first.
  std::vector<High> highs() const;
  /// What the log lacks, and why.
  std::vector<std::string> warnings() const;

 private:
  struct Unmap {
    void operator()(sampler::Log* log) const;
  };

  TimelineLog(File file, sampler::Log* log) : file_(std::move(file)), log_(log) {}

  File file_;
  std::unique_ptr<sampler::Log, Unmap> log_;
};

/// "cpu", or "cuda:0".
std::string name_of_device(sampler::Device device);
/// Also takes "cuda" for "cuda:0".
std::optional<sampler::Device> device_called(std::string_view name);

}  // namespace unpin
