#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace unpin {

/// What to put before the user's own LD_PRELOAD so that the sampler in `libraries` is loaded; empty
/// if it cannot be. A path that the loader would misread is replaced by a link in `scratch`.
std::string sampler_preload(const std::filesystem::path& libraries,
                            const std::filesystem::path& scratch, std::string_view own_preload);

}  // namespace unpin
