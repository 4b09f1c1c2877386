#include "capture/target/record_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace unpin {

RecordFile::RecordFile(const std::string& path) {
  struct stat about{};
  if (::stat(path.c_str(), &about) != 0 || !S_ISREG(about.st_mode)) return;
  file_ = File::open_for_reading(path);
  if (!file_.is_open()) return;
  size_ = about.st_size;
  modified_at_ = about.st_mtime;
}

size_t RecordFile::read(uint64_t offset, std::span<std::byte> into) const {
  size_t done = 0;
  while (offset < size_ && done < std::min<uint64_t>(into.size(), size_ - offset)) {
    const ssize_t got = TEMP_FAILURE_RETRY(::pread(
        file_.descriptor(), &into[done], into.size() - done, static_cast<off_t>(offset + done)));
    if (got <= 0) break;
    done += got;
  }
  return done;
}

std::pair<uint64_t, uint64_t> RecordFile::next_data(uint64_t offset) const {
  const off_t start = ::lseek(file_.descriptor(), static_cast<off_t>(offset), SEEK_DATA);
  if (start < 0) return {errno == ENXIO ? size_ : offset, size_};
  const off_t end = ::lseek(file_.descriptor(), start, SEEK_HOLE);
  return {start, end > start ? end : size_};
}

}  // namespace unpin
