#pragma once

#include <absl/container/flat_hash_map.h>

#include <span>

#include "capture/python/walker.h"
#include "capture/sampler/table_format.h"

namespace unpin::sampler {

/// Turns the Python frames that the sampler recorded into stacks of the snapshot.
class PythonFrames {
 public:
  explicit PythonFrames(python::Walker& walker) : walker_(walker) {}

  /// `frames` are innermost first. A run of frames whose code is gone becomes one without a scope.
  StackId intern(std::span<const PythonFrame> frames);

 private:
  const StackFrame& place_of(const PythonFrame& frame);
  StackFrame find_place(const PythonFrame& frame);
  std::optional<uint32_t> offset_in(Address code, uint32_t instruction);

  python::Walker& walker_;
  absl::flat_hash_map<std::tuple<uint64_t, uint32_t, uint32_t>, StackFrame> places_;
};

}  // namespace unpin::sampler
