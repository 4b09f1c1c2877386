#include "capture/pausing.h"

#include <fmt/format.h>

#include <thread>

#include "capture/python/collector.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kLongestCollection = 15s;
constexpr int kMostTriesForAllocator = 8;

}  // namespace

Result<> pause_between_collections(Target& target, const python::Interpreter& python,
                                   Memory& memory, gpu::Probe& gpu, TimedPause& pause,
                                   Progress& progress) {
  int tries_for_allocator = 0;
  const auto deadline = Clock::now() + kLongestCollection;
  // Some short phases of a collection leave no sign, and in a free-threaded build none does.
  const auto patience = python.layout->is_free_threaded ? 5000ms : 300ms;
  auto last_sign = Clock::now();
  for (auto wait = 1ms;; wait = std::min(wait * 2, 16ms)) {
    if (Result<> begun = pause.begin(target, progress); !begun) return begun;
    Result<std::vector<Mapping>> mappings = target.mappings();
    if (!mappings) return fail(mappings.error());
    memory.reset(std::move(*mappings));
    if (target.dump()) return {};
    if (!python.is_collecting(memory)) {
      // A thread can stay in the GPU's allocator for long, and the heap is worth reading without
      // it.
      if (!pause.is_ours() || ++tries_for_allocator > kMostTriesForAllocator ||
          !gpu.is_mid_change())
        return {};
      pause.end();
      std::this_thread::sleep_for(wait);
      continue;
    }
    if (!target.is_forked() || python::shows_a_collection(memory, python, target.registers())) {
      last_sign = Clock::now();
    } else if (pause.is_ours() ? Clock::now() > last_sign + patience
                               : !python.layout->is_free_threaded) {
      return {};
    }
    if (!pause.is_ours()) {
      return fail(
          "The process is stopped in the middle of a garbage collection, when its heap is not "
          "whole.",
          "Let it run a moment (`continue`, then `process interrupt`) and try again.");
    }
    pause.end();
    if (Clock::now() > deadline) {
      return fail(
          fmt::format("Process {} was in a garbage collection at every try for {} s.", target.pid(),
                      kLongestCollection.count()),
          "It runs on. Try again; if it lasts, look for a `__del__` or a gc callback that blocks.");
    }
    progress.at("waiting for a collection to end");
    std::this_thread::sleep_for(wait);
  }
}

}  // namespace unpin
