#include "base/installation.h"

#include <dlfcn.h>

#include <optional>
#include <string_view>

namespace unpin {
namespace {

namespace fs = std::filesystem;

// A wheel's libraries are here, not in lib/ (cmake/Install.cmake).
constexpr std::string_view kPrivateLibraries = "libexec/unpin";

/// Nothing when this code runs in the command.
std::optional<fs::path> folder_of_plugin() {
  Dl_info self{};
  if (::dladdr(reinterpret_cast<void*>(&folder_of_data), &self) == 0 ||
      !std::string_view(self.dli_fname).ends_with(".so"))
    return std::nullopt;
  std::error_code ignored;
  return fs::weakly_canonical(self.dli_fname, ignored).parent_path();
}

}  // namespace

fs::path folder_of_programs() {
  std::error_code ignored;
  const std::optional<fs::path> plugin = folder_of_plugin();
  if (!plugin) return fs::read_symlink("/proc/self/exe", ignored).parent_path();
  const fs::path above = plugin->parent_path();
  return (plugin->native().ends_with(kPrivateLibraries) ? above.parent_path() : above) / "bin";
}

fs::path folder_of_libraries() {
  if (const std::optional<fs::path> plugin = folder_of_plugin()) return *plugin;
  const fs::path prefix = folder_of_programs().parent_path();
  std::error_code ignored;
  const bool is_wheel = fs::is_directory(prefix / kPrivateLibraries, ignored);
  return prefix / (is_wheel ? kPrivateLibraries : "lib");
}

fs::path folder_of_data() { return folder_of_programs().parent_path() / "share/unpin"; }

}  // namespace unpin
