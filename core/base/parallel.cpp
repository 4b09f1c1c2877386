#include "base/parallel.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <system_error>
#include <vector>

namespace unpin {
namespace {

class Stoppable final : public Progress {
 public:
  void stop() { stopped_ = true; }

 private:
  bool interrupted() override { return stopped_; }

  std::atomic<bool> stopped_ = false;
};

}  // namespace

std::future<void> start_aside(const std::function<void()>& work) {
  try {
    return std::async(std::launch::async, work);
  } catch (const std::system_error&) {
    return std::async(std::launch::deferred, work);
  }
}

unsigned thread_count() {
  constexpr int kMostByDefault = 8, kMost = 256;
  const char* stated = std::getenv("UNPIN_THREADS");
  if (const long count = stated == nullptr ? 0 : std::strtol(stated, nullptr, 10); count > 0)
    return std::min<long>(count, kMost);
  cpu_set_t allowed;
  if (::sched_getaffinity(0, sizeof allowed, &allowed) != 0) return kMostByDefault;
  return std::clamp(CPU_COUNT(&allowed), 1, kMostByDefault);
}

void in_parallel(size_t count, const std::function<void(size_t)>& work, Progress& progress,
                 std::string_view stage) {
  std::atomic<size_t> next = 0;
  const auto drain = [&](Progress& own) {
    try {
      for (size_t index = next++; index < count; index = next++) {
        own.at(stage, static_cast<double>(index) / static_cast<double>(count));
        work(index);
      }
    } catch (...) {
      next = count;
      throw;
    }
  };
  Progress silent;
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < std::min<size_t>(count, thread_count()))
    helpers.push_back(start_aside([&] { drain(silent); }));
  drain(progress);
  for (std::future<void>& helper : helpers) helper.get();
}

void in_parallel(size_t count, const std::function<void(size_t)>& work) {
  Progress silent;
  in_parallel(count, work, silent, {});
}

void side_by_side(Progress& progress, const std::function<void()>& here,
                  const std::function<void(Progress&)>& aside, std::string_view aside_stage,
                  unsigned threads) {
  using namespace std::chrono_literals;
  if (threads < 2) {
    aside(progress);
    here();
    return;
  }
  Stoppable quiet;
  std::future<void> done = start_aside([&] { aside(quiet); });
  try {
    here();
    while (done.wait_for(20ms) == std::future_status::timeout) progress.at(aside_stage);
  } catch (...) {
    quiet.stop();
    throw;
  }
  done.get();
}

}  // namespace unpin
