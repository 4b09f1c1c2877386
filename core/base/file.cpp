#include "base/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "base/streamed_file.h"

namespace unpin {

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
  const auto produce = [&](const Sink& sink) { sink(contents); };
  return stream_atomically(path, produce, mode).map([](uint64_t) {});
}

std::string expand_home(const std::string& path) {
  const char* home = std::getenv("HOME");
  if (home == nullptr || !(path == "~" || path.starts_with("~/"))) return path;
  return home + path.substr(1);
}

}  // namespace unpin
