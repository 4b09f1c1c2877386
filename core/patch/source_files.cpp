#include "patch/source_files.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

#include "analysis/retention/describe.h"
#include "base/file.h"
#include "base/text.h"

namespace unpin {
namespace {

constexpr off_t kLargestFileToEdit = off_t{8} << 20U;

/// A copy may keep an old time of modification, which the time of its status gives away. Installers
/// change the latter too, whenever they link the file into another environment.
uint64_t changed_at_ms(const struct stat& status) {
  const timespec& time = status.st_nlink == 1 ? status.st_ctim : status.st_mtim;
  return static_cast<uint64_t>(time.tv_sec) * 1000 +
         static_cast<uint64_t>(time.tv_nsec) / 1'000'000;
}

}  // namespace

const Result<std::shared_ptr<const SourceFile>>& SourceFiles::open(const std::string& path) {
  const auto known = files_.find(path);
  return known != files_.end() ? known->second : files_.emplace(path, read(path)).first->second;
}

Result<std::shared_ptr<const SourceFile>> SourceFiles::read(const std::string& path) const {
  const auto refuse = [&](std::string_view reason) {
    return fail(fmt::format("{} {}.", printable(file_name(path)), reason), "");
  };
  // A snapshot may come from someone else, and must not get just any file copied into a report.
  if (!path.ends_with(".py") || !path.starts_with('/')) return refuse("is not a .py file on disk");
  if (started_at_ms_ == 0)
    return refuse("may differ from the running code: the snapshot does not say when that started");
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return refuse("was not found on this machine");
  if (status.st_size > kLargestFileToEdit) return refuse("is larger than 8 MiB");
  SourceFile file{path, read_or_empty(path), std::string(package_of_file(path))};
  if (file.bytes.empty()) return refuse("could not be read");
  if (::stat(path.c_str(), &status) != 0 || changed_at_ms(status) > started_at_ms_)
    return refuse("has changed since the program started, and may differ from the running code");
  std::error_code ignored;
  if (file.package.empty())
    file.package = package_of_file(std::filesystem::canonical(path, ignored).native());
  return std::make_shared<const SourceFile>(std::move(file));
}

}  // namespace unpin
