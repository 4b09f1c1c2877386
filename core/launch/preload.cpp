#include "launch/preload.h"

#include <absl/strings/str_split.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/text.h"

namespace unpin {
namespace {

/// The loader splits LD_PRELOAD at spaces and colons, and expands names such as $LIB.
bool fits_in_preload(const std::filesystem::path& path) {
  return path.native().find_first_of(" :$") == std::string::npos;
}

std::string preloadable(const std::filesystem::path& library,
                        const std::filesystem::path& scratch) {
  if (::access(library.c_str(), R_OK) != 0) return {};
  if (fits_in_preload(library)) return library;
  const std::filesystem::path link = scratch / library.filename();
  std::error_code ignored;
  std::filesystem::create_symlink(library, link, ignored);
  return fits_in_preload(link) && ::access(link.c_str(), R_OK) == 0 ? link : "";
}

bool preloads_any(std::string_view preload, std::initializer_list<std::string_view> prefixes) {
  const std::vector<std::string> paths =
      absl::StrSplit(std::string(preload), absl::ByAnyChar(" :"));
  return std::ranges::any_of(paths, [&](const std::string& path) {
    return std::ranges::any_of(
        prefixes, [&](std::string_view prefix) { return file_name(path).starts_with(prefix); });
  });
}

}  // namespace

std::string sampler_preload(const std::filesystem::path& libraries,
                            const std::filesystem::path& scratch, std::string_view own_preload) {
  // A sanitizer has to come first, and records stacks itself.
  if (preloads_any(own_preload, {"libasan", "libtsan", "liblsan", "libhwasan", "libclang_rt."}))
    return {};
  std::string sampler = preloadable(libraries / "libunpin_sampler.so", scratch);
  const bool has_own_operators = preloads_any(
      own_preload, {"libjemalloc", "libtcmalloc", "libmimalloc", "libtbbmalloc_proxy"});
  if (sampler.empty() || !has_own_operators) return sampler;
  const std::string operators = preloadable(libraries / "libunpin_sampler_new.so", scratch);
  return operators.empty() ? sampler : sampler + ":" + operators;
}

}  // namespace unpin
