#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace unpin {

/// Owns a file descriptor.
class File {
 public:
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File();

  /// On failure the result is not open and errno says why.
  static File open_for_reading(const std::string& path);

  bool is_open() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

  /// Appends what is left to `contents`, up to `limit` bytes. False, with errno, on an error.
  bool read_into(std::string& contents, size_t limit = SIZE_MAX) const;
  bool write(std::string_view contents) const;

 private:
  int descriptor_;
};

/// The contents of a small system file; empty when it cannot be read.
std::string read_or_empty(const std::string& path);

/// Replaces `path` in one step, so that a failure leaves what was there. A device or a pipe is
/// written in place. A new file gets `mode` less the umask, and an old one keeps as much of its own
/// as `mode` allows.
Result<> write_atomically(const std::string& path, std::string_view contents, mode_t mode = 0666);

/// Expands a leading `~`, which LLDB's prompt and `--flag=~/x` leave as typed.
std::string expand_home(const std::string& path);

}  // namespace unpin
