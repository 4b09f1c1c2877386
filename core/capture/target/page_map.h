#pragma once

#include <sys/types.h>

#include <atomic>
#include <vector>

#include "base/file.h"
#include "capture/target/residency.h"
#include "capture/target/target.h"

namespace unpin {

/// Which pages a process has of its own, in memory or in swap. The others are still zero, or as in
/// their file.
class PageMap {
 public:
  /// Listing the pages of a huge reservation would itself be a long pause.
  static constexpr uint64_t kMostListedInAPause = uint64_t{64} << 30U;

  /// Where the kernel must be asked page by page, it is asked about `most_listed` bytes at most.
  PageMap(pid_t pid, uint64_t page_size, uint64_t most_listed = UINT64_MAX);

  /// A sandbox such as gVisor has none.
  bool exists() const { return file_.is_open(); }

  /// The kernel answers several times as fast if it need not ask whether each page is a file's.
  enum class Anonymous : bool { Unknown, Surely };

  /// False if they cannot be told. Several threads may ask at once.
  bool add_touched(AddressRange range, std::vector<AddressRange>& touched,
                   Anonymous anonymous = Anonymous::Unknown);
  /// The anonymous pages that are in memory, by whether another process maps them too.
  bool add_resident(AddressRange range, std::vector<ResidentRun>& runs) const;

 private:
  template <typename Visit>
  bool for_each_entry(AddressRange range, Visit visit) const;
  bool scan(AddressRange range, std::vector<AddressRange>& touched, Anonymous anonymous) const;
  bool list(AddressRange range, std::vector<AddressRange>& touched) const;

  File file_;
  uint64_t page_size_;
  uint64_t most_listed_;
  std::atomic<uint64_t> listed_ = 0;
};

}  // namespace unpin
