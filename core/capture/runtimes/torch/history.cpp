#include "capture/runtimes/torch/history.h"

#include "capture/cpp/containers.h"
#include "capture/python/stacks.h"

namespace unpin::torch {

StackId read_captured_traceback(python::Walker& walker, cpp::Rtti& rtti, Address traceback) {
  if (!rtti.is_a(traceback, "N5torch17CapturedTracebackE")) return StackId::None;
  const std::optional<cpp::Vector> frames =
      cpp::vector_at(walker.memory(), traceback + platform::kWord, python::kCallSize);
  return frames ? python::read_calls(walker, frames->first, frames->size) : StackId::None;
}

}  // namespace unpin::torch
