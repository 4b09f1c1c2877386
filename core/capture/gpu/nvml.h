#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace unpin::gpu {

struct NvmlProcess {
  uint64_t pid = 0;
  std::optional<uint64_t> bytes;  // some drivers, such as WSL's, do not tell
};

struct NvmlDevice {
  uint32_t index = 0;  // as nvidia-smi numbers them
  std::string name;
  std::string uuid;
  uint64_t total_bytes = 0;
  uint64_t used_bytes = 0;
  std::vector<NvmlProcess> processes;
  uint64_t reserved_bytes = 0;
  std::optional<Error> gap;           // why its memory or its processes could not be read
  std::vector<NvmlDevice> instances;  // in MIG mode; they have its processes
};

/// NVIDIA's management library. It comes with the driver, so it is loaded at run time.
class Nvml {
 public:
  static Result<std::unique_ptr<Nvml>> open();
  explicit Nvml(void* library) : library_(library) {}
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;
  ~Nvml();

  /// Those that we may use, as they are now.
  Result<std::vector<NvmlDevice>> devices() const;

 private:
  void* library_;
};

}  // namespace unpin::gpu
