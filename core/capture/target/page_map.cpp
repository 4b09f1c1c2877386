#include "capture/target/page_map.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>

#include "capture/target/proc_files.h"

namespace unpin {
namespace {

constexpr uint64_t kEntryPresent = uint64_t{1} << 63U, kEntrySwapped = uint64_t{1} << 62U;
constexpr uint64_t kEntryOfFile = uint64_t{1} << 61U, kEntryExclusive = uint64_t{1} << 56U;

// PAGEMAP_SCAN, of Linux 6.7, which older headers lack.
struct ScanRequest {
  uint64_t size = sizeof(ScanRequest);
  uint64_t flags = 0;
  Address start, end, stopped_at;
  uint64_t regions = 0, most_regions = 0, most_pages = 0;
  uint64_t inverted = 0, all_of = 0, any_of = 0, reported = 0;
};

struct ScanRegion {
  AddressRange range;
  uint64_t categories;
};

}  // namespace

PageMap::PageMap(pid_t pid, uint64_t page_size, uint64_t most_listed)
    : file_(File::open_for_reading(proc_path(pid, "pagemap"))),
      page_size_(page_size),
      most_listed_(most_listed) {}

bool PageMap::add_touched(AddressRange range, std::vector<AddressRange>& touched,
                          Anonymous anonymous) {
  const size_t before = touched.size();
  if (scan(range, touched, anonymous)) return true;
  touched.resize(before);
  return (listed_ += range.size()) <= most_listed_ && list(range, touched);
}

/// Skips what has no page table at no cost.
bool PageMap::scan(AddressRange range, std::vector<AddressRange>& touched,
                   Anonymous anonymous) const {
  constexpr uint64_t kPresentOrSwapped = uint64_t{3} << 3U, kOfFile = 4;
  const uint64_t excluded = anonymous == Anonymous::Surely ? 0 : kOfFile;
  std::array<ScanRegion, 256> regions{};
  for (Address next = range.start; next < range.end;) {
    ScanRequest request{.start = next,
                        .end = range.end,
                        .regions = std::bit_cast<uint64_t>(regions.data()),
                        .most_regions = regions.size(),
                        .inverted = excluded,
                        .all_of = excluded,
                        .any_of = kPresentOrSwapped};
    const int count = ::ioctl(file_.descriptor(), _IOWR('f', 16, ScanRequest), &request);
    if (count < 0 || request.stopped_at <= next) return false;
    for (const ScanRegion& region : std::span(regions).first(count))
      touched.push_back(region.range);
    next = request.stopped_at;
  }
  return true;
}

template <typename Visit>
bool PageMap::for_each_entry(AddressRange range, Visit visit) const {
  constexpr uint64_t kBatch = 16384;
  std::vector<uint64_t> entries;
  for (Address page = range.start; page < range.end;) {
    entries.resize(std::min(kBatch, (raw(range.end) - raw(page)) / page_size_));
    const auto bytes = static_cast<ssize_t>(entries.size() * sizeof(uint64_t));
    const auto offset = static_cast<off_t>(raw(page) / page_size_ * sizeof(uint64_t));
    if (::pread(file_.descriptor(), entries.data(), bytes, offset) != bytes) return false;
    for (const uint64_t entry : entries) {
      if ((entry & kEntryOfFile) == 0) visit(page, entry);
      page = page + page_size_;
    }
  }
  return true;
}

bool PageMap::list(AddressRange range, std::vector<AddressRange>& touched) const {
  const size_t first = touched.size();
  return for_each_entry(range, [&](Address page, uint64_t entry) {
    if ((entry & (kEntryPresent | kEntrySwapped)) == 0) return;
    if (touched.size() == first || touched.back().end != page) touched.push_back({page, page});
    touched.back().end = page + page_size_;
  });
}

bool PageMap::add_resident(AddressRange range, std::vector<ResidentRun>& runs) const {
  return for_each_entry(range, [&](Address page, uint64_t entry) {
    if ((entry & kEntryPresent) == 0) return;
    const bool is_exclusive = (entry & kEntryExclusive) != 0;
    if (runs.empty() || runs.back().range.end != page || runs.back().is_exclusive != is_exclusive)
      runs.push_back({{page, page}, is_exclusive});
    runs.back().range.end = page + page_size_;
  });
}

}  // namespace unpin
