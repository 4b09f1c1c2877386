#include "capture/python/packages.h"

#include <absl/strings/ascii.h>

#include <filesystem>
#include <map>

#include "base/text.h"

namespace unpin::python {
namespace {

/// What the folders such as `attrs-25.3.0.dist-info` in `folder` say: the version by the name.
std::map<std::string, std::string> installed_in(const std::filesystem::path& folder) {
  std::map<std::string, std::string> versions;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string stem = entry->path().stem();
    const size_t dash = stem.find('-');
    if (entry->path().extension() == ".dist-info" && dash != std::string::npos)
      versions[absl::AsciiStrToLower(stem.substr(0, dash))] = printable(stem.substr(dash + 1));
  }
  return versions;
}

}  // namespace

void record_packages(Walker& walker) {
  constexpr uint64_t kLongestVersion = 40;
  Snapshot& draft = walker.draft();
  const Values& values = walker.values();
  std::map<std::filesystem::path, std::map<std::string, std::string>> by_folder;
  for (const Scope& scope : draft.scopes.values()) {
    const std::string name(draft.strings[scope.name]);
    if (scope.is_module == 0 || scope.origin != Origin::Library || name.find('.') != name.npos)
      continue;
    std::string version = printable(values.string(
        values.lookup(walker.heap().globals_of(name), "__version__"), kLongestVersion));
    if (version.empty()) {
      const std::filesystem::path file = draft.strings[scope.file];
      const auto [installed, is_new] = by_folder.try_emplace(
          file.stem() == "__init__" ? file.parent_path().parent_path() : file.parent_path());
      if (is_new) installed->second = installed_in(installed->first);
      version = installed->second[absl::AsciiStrToLower(name)];
    }
    if (!version.empty()) draft.process.packages[name] = version;
  }
}

}  // namespace unpin::python
