#include <cstdlib>

#include "blocks.h"
#include "next.h"
#include "python_stack.h"
#include "rows.h"
#include "timeline.h"
#include "unwinder.h"

namespace unpin::sampler {
namespace {

/// It does not if an allocator is preloaded before the sampler, or is linked into the program.
bool receives_calls() {
  void* volatile block = std::malloc(1);
  std::free(block);
  return has_thread_allocated();
}

[[gnu::constructor]] void start() {
  const Visit visit;
  find_next();
  locate_allocator();
  find_python();
  prepare_unwinder();
  row_filter.clear();
  table.header.is_bypassed = receives_calls() ? 0 : 1;
  open_table();
  if (table.header.is_bypassed == 0) open_log();
}

}  // namespace
}  // namespace unpin::sampler

/// A program that is linked with AddressSanitizer would otherwise refuse to start.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return "verify_asan_link_order=0";
}
