#pragma once

#include <chrono>

#include "capture/gpu/probe.h"
#include "capture/python/interpreter.h"

// Stops a target at a moment when its heap is whole.
namespace unpin {

/// A pause that adds up how long the target has stood still.
class TimedPause {
 public:
  Result<> begin(Target& target, Progress& progress) {
    Result<std::unique_ptr<Pause>> pause = target.pause(progress);
    if (!pause) return fail(pause.error());
    pause_ = std::move(*pause);
    return {};
  }

  void end() {
    if (!is_ours()) return;
    const std::chrono::steady_clock::time_point began = pause_->began();
    pause_.reset();
    total_ += std::chrono::steady_clock::now() - began;
  }

  bool is_ours() const { return pause_ != nullptr; }
  uint64_t microseconds() const { return total_ / std::chrono::microseconds(1); }

 private:
  std::unique_ptr<Pause> pause_;
  std::chrono::steady_clock::duration total_{};
};

/// Begins `pause`, as often as it takes, and resets `memory` to that moment.
Result<> pause_between_collections(Target& target, const python::Interpreter& python,
                                   Memory& memory, gpu::Probe& gpu, TimedPause& pause,
                                   Progress& progress);

}  // namespace unpin
