#pragma once

#include <map>
#include <optional>
#include <string>

#include "capture/target/loaded_image.h"

// What a target has loaded, and the environment that it has now.
namespace unpin::gpu {

struct LoadedLibrary {
  std::string path;
  LoadedImage image;
};

/// The first library whose file's name starts with `prefix`.
std::optional<LoadedLibrary> find_library(Memory& memory, std::string_view prefix);

using Environment = std::map<std::string, std::string, std::less<>>;

/// The variables whose names start with "CUDA_" or "PYTORCH_". Unlike /proc, this sees what the
/// program has set.
Environment cuda_environment(Memory& memory);

}  // namespace unpin::gpu
