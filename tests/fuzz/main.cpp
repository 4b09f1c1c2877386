#include "fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  unpin::fuzz::UNPIN_FUZZ_TARGET({data, size});
  return 0;
}
