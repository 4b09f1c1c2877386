#include "capture/gpu/loaded.h"

#include "base/text.h"

namespace unpin::gpu {

std::optional<LoadedLibrary> find_library(Memory& memory, std::string_view prefix) {
  for (const Mapping& mapping : memory.mappings()) {
    if (mapping.file.empty() || !file_name(mapping.file).starts_with(prefix)) continue;
    if (const std::optional<LoadedImage> image = LoadedImage::at(memory, mapping.range.start))
      return LoadedLibrary{mapping.file, *image};
  }
  return std::nullopt;
}

Environment cuda_environment(Memory& memory) {
  constexpr uint64_t kMostVariables = 1U << 16U, kLongest = 4096;
  // An executable, which is mapped first, may have taken the variable over from the C library.
  Address list{};
  for (const std::string_view name : {"", "libc.so", "libc-"}) {
    if (const auto library = find_library(memory, name); library && list == Address::Null)
      list = memory.pointer(library->image.find_symbol("__environ"));
  }
  Environment environment;
  for (uint64_t index = 0; index < kMostVariables; ++index) {
    const Address entry = memory.pointer(list + index * platform::kWord);
    if (entry == Address::Null) break;
    const std::string start = memory.c_string(entry, platform::kWord);
    if (!start.starts_with("CUDA_") && start != "PYTORCH_") continue;
    const std::string text = memory.c_string(entry, kLongest);
    if (const size_t equals = text.find('='); equals != std::string::npos)
      environment.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return environment;
}

}  // namespace unpin::gpu
