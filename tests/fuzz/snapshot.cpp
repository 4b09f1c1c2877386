#include <xxhash.h>

#include <cstring>

#include "fuzz/targets.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin::fuzz {

bool snapshot(std::string_view input) {
  constexpr size_t kSizeAt = 16, kWord = 8;
  std::string file(input);
  if (const uint64_t size = file.size(); size >= kSizeAt + 2 * kWord) {
    std::memcpy(&file[kSizeAt], &size, kWord);
    const uint64_t checksum = XXH3_64bits(file.data(), size - kWord);
    std::memcpy(&file[size - kWord], &checksum, kWord);
  }
  Progress progress;
  const Result<Snapshot> decoded = decode_snapshot(file, "input", progress);
  if (decoded) report_on(*decoded);
  return decoded.has_value();
}

}  // namespace unpin::fuzz
