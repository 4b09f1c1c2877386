#include "base/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <random>

#include "base/text.h"

namespace unpin {
namespace {

namespace fs = std::filesystem;

tl::unexpected<Error> cannot_write(const std::string& path, int code) {
  const bool full = code == ENOSPC || code == EDQUOT || code == EFBIG;
  return fail(fmt::format("Cannot write {}: {}.", path, describe_errno(code)),
              full ? "Free some space, or write to another disk."
                   : "Give --output a file in a folder that exists and that you may write to.");
}

// Follows a symbolic link, so that the file is replaced and not the link.
fs::path resolve(const std::string& path) {
  std::error_code error;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? fs::path(path) : resolved;
}

/// Names the file only once it is whole, so that being killed leaves no part of one. Nothing where
/// the file system cannot do that.
std::optional<bool> write_then_name(const fs::path& path, std::string_view contents, mode_t mode) {
  const File file(::open(path.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
  if (!file.is_open()) return std::nullopt;
  if (!file.write(contents) || ::fsync(file.descriptor()) != 0) return false;
  const std::string unnamed = fmt::format("/proc/self/fd/{}", file.descriptor());
  if (::linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) != 0)
    return std::nullopt;
  return true;
}

bool write_new_file(const fs::path& path, std::string_view contents, mode_t mode) {
  if (const std::optional<bool> written = write_then_name(path, contents, mode)) return *written;
  const File file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  return file.is_open() && file.write(contents) && ::fsync(file.descriptor()) == 0;
}

}  // namespace

File::~File() {
  if (is_open()) ::close(descriptor_);
}

File File::open_for_reading(const std::string& path) {
  return File(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
}

bool File::read_into(std::string& contents, size_t limit) const {
  constexpr size_t kBlock = size_t{64} << 10U;
  while (limit > 0) {
    const size_t before = contents.size();
    const size_t wanted = std::min(kBlock, limit);
    contents.resize(before + wanted);
    const ssize_t got = TEMP_FAILURE_RETRY(::read(descriptor_, &contents[before], wanted));
    contents.resize(before + std::max<ssize_t>(got, 0));
    if (got <= 0) return got == 0;
    limit -= got;
  }
  return true;
}

bool File::write(std::string_view contents) const {
  while (!contents.empty()) {
    const ssize_t put = TEMP_FAILURE_RETRY(::write(descriptor_, contents.data(), contents.size()));
    if (put < 0) return false;
    contents.remove_prefix(put);
  }
  return true;
}

std::string read_or_empty(const std::string& path) {
  const File file = File::open_for_reading(path);
  std::string contents;
  if (!file.is_open() || !file.read_into(contents)) return {};
  return contents;
}

Result<> write_atomically(const std::string& path, std::string_view contents, mode_t mode) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  // These name a stream that is open already, even when that leads to a plain file.
  const bool is_descriptor =
      path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/");
  if (is_descriptor || (fs::exists(status) && !fs::is_regular_file(status))) {
    const File stream(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
    if (!stream.is_open() || !stream.write(contents)) return cannot_write(path, errno);
    return {};
  }
  const fs::path destination = resolve(path);
  const fs::path partial =
      destination.parent_path() / fmt::format(".unpin-{:08x}.partial", std::random_device()());
  if (write_new_file(partial, contents, mode) &&
      ::rename(partial.c_str(), destination.c_str()) == 0)
    return {};
  const int code = errno;
  ::unlink(partial.c_str());
  return cannot_write(path, code);
}

std::string expand_home(const std::string& path) {
  const char* home = std::getenv("HOME");
  if (home == nullptr || !(path == "~" || path.starts_with("~/"))) return path;
  return home + path.substr(1);
}

}  // namespace unpin
