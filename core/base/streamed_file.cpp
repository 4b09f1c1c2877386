#include "base/streamed_file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>

#include <sys/stat.h>
#include "base/file.h"
#include "base/text.h"

namespace unpin {
namespace {

namespace fs = std::filesystem;

/// A file that takes the place of `path` only when it is published.
class Draft {
 public:
  Draft(const std::string& path, mode_t mode) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    // These name a stream that is open already, even when that leads to a plain file.
    const bool is_descriptor =
        path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/");
    if (is_descriptor || (fs::exists(status) && !fs::is_regular_file(status))) {
      file_ = File(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
      return;
    }
    destination_ = fs::weakly_canonical(fs::absolute(path, error), error);
    if (error) destination_ = path;
    const fs::path folder = destination_.parent_path();
    partial_ = folder / fmt::format(".unpin-{:08x}.partial", std::random_device()());
    // With no name, not even being killed leaves a part of it. Some file systems cannot do that.
    file_ = File(::open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode));
    is_named_ = !file_.is_open() || ::access(link().c_str(), F_OK) != 0;
    if (is_named_)
      file_ = File(::open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (file_.is_open()) inherit_access(mode);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!partial_.empty()) ::unlink(partial_.c_str());
  }

  const File& file() const { return file_; }

  bool publish() const {
    if (partial_.empty()) return true;
    return ::fsync(file_.descriptor()) == 0 &&
           (is_named_ || ::linkat(AT_FDCWD, link().c_str(), AT_FDCWD, partial_.c_str(),
                                  AT_SYMLINK_FOLLOW) == 0) &&
           ::rename(partial_.c_str(), destination_.c_str()) == 0;
  }

 private:
  /// Replacing a private file must not make it readable to others.
  void inherit_access(mode_t most) const {
    struct stat old{};
    if (::stat(destination_.c_str(), &old) != 0) return;
    const int file = file_.descriptor();
    const bool has_its_group = ::fchown(file, old.st_uid, old.st_gid) == 0 ||
                               ::fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
    ::fchmod(file, old.st_mode & most & (has_its_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
  }

  std::string link() const { return fmt::format("/proc/self/fd/{}", file_.descriptor()); }

  File file_;
  fs::path destination_;
  fs::path partial_;  // empty for a device or a pipe, which is written in place
  bool is_named_ = false;
};

}  // namespace

Result<uint64_t> stream_atomically(const std::string& path,
                                   const std::function<void(const Sink&)>& produce, mode_t mode) {
  const Draft draft(path, mode);
  int code = draft.file().is_open() ? 0 : errno;
  uint64_t bytes = 0;
  if (code == 0) {
    produce([&](std::string_view piece) {
      if (code == 0 && !draft.file().write(piece)) code = errno;
      bytes += piece.size();
      return code == 0;
    });
  }
  if (code == 0 && !draft.publish()) code = errno;
  if (code == 0) return bytes;
  return fail(fmt::format("Cannot write {}: {}.", path, describe_errno(code)),
              code == ENOSPC || code == EDQUOT || code == EFBIG
                  ? "Free some space, or write to another disk."
                  : "Give --output a file in a folder that exists and that you may write to.");
}

}  // namespace unpin
