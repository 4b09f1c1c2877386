#pragma once

#include <cstddef>
#include <functional>
#include <future>

#include "base/progress.h"

// Work on several cores. Whatever uses these must give the same result on one.
namespace unpin {

/// The cores that this process may use, up to 8, or else what UNPIN_THREADS says.
unsigned thread_count();

/// Where the system refuses another thread, the work runs when its result is asked for.
std::future<void> start_aside(const std::function<void()>& work);

/// Calls `work` for each index below `count`, in any order. Rethrows what a call throws.
void in_parallel(size_t count, const std::function<void(size_t)>& work);
/// The same, and reports between the calls on this thread.
void in_parallel(size_t count, const std::function<void(size_t)>& work, Progress& progress,
                 std::string_view stage);

/// Runs `here` on this thread and `aside` on another. What `aside` gets to report to shows nothing,
/// and stops it if `here` fails or the user interrupts. With one thread, `aside` runs first.
void side_by_side(Progress& progress, const std::function<void()>& here,
                  const std::function<void(Progress&)>& aside, std::string_view aside_stage,
                  unsigned threads = thread_count());

}  // namespace unpin
