#include "capture/gpu/find_cupti.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string>
#include <vector>

namespace unpin::cupti {
namespace {

constexpr int kOldestCupti = 12, kNewestCupti = 13;

/// The site-packages folders that the program has loaded a library from.
std::vector<std::string> package_folders() {
  std::vector<std::string> folders;
  ::dl_iterate_phdr(
      [](dl_phdr_info* library, size_t, void* data) {
        constexpr std::string_view kEnd = "-packages/";
        auto& found = *static_cast<std::vector<std::string>*>(data);
        const std::string_view path = library->dlpi_name;
        const size_t end = path.find(kEnd);
        if (end == std::string_view::npos) return 0;
        const std::string_view folder = path.substr(0, end + kEnd.size());
        if (std::ranges::find(found, folder) == found.end()) found.emplace_back(folder);
        return 0;
      },
      &folders);
  return folders;
}

std::vector<std::string> folders_to_try() {
  std::vector<std::string> folders;
  for (const std::string& packages : package_folders()) {
    folders.push_back(packages + "nvidia/cu13/lib/");
    folders.push_back(packages + "nvidia/cuda_cupti/lib/");
  }
  folders.emplace_back();  // the loader's own search
  const std::array<const char*, 3> toolkits{std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"),
                                            "/usr/local/cuda"};
  for (const char* toolkit : toolkits) {
    if (toolkit == nullptr) continue;
    folders.push_back(std::string(toolkit) + "/extras/CUPTI/lib64/");
    folders.push_back(std::string(toolkit) + "/lib64/");
  }
  return folders;
}

}  // namespace

int driver_version() {
  void* driver = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return 0;
  const auto get_version = reinterpret_cast<int (*)(int*)>(::dlsym(driver, "cuDriverGetVersion"));
  int version = 0;
  return get_version != nullptr && get_version(&version) == 0 ? version / 1000 : 0;
}

void* open_cupti(int driver_version) {
  if (const char* chosen = std::getenv("UNPIN_CUPTI_LIBRARY"); chosen != nullptr && *chosen != '\0')
    return ::dlopen(chosen, RTLD_LAZY);
  std::vector<std::string> names;
  for (int version = std::min(driver_version, kNewestCupti); version >= kOldestCupti; --version)
    names.push_back("libcupti.so." + std::to_string(version));
  for (const std::string& name : names) {
    if (void* loaded = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) return loaded;
  }
  for (const std::string& folder : folders_to_try()) {
    for (const std::string& name : names) {
      if (void* library = ::dlopen((folder + name).c_str(), RTLD_LAZY)) return library;
    }
  }
  return nullptr;
}

}  // namespace unpin::cupti
