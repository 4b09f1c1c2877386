#pragma once

#include <absl/container/flat_hash_map.h>

#include <set>

#include "launch/rising_counts.h"
#include "launch/store_log.h"

namespace unpin {

/// What a watched step says of the counts that leaked in it.
struct CountTakers {
  using Line = std::pair<std::string, uint32_t>;  // with its file

  /// For each object, the index of the record of the one call that can have taken its count, or
  /// kNone if several can.
  absl::flat_hash_map<Address, uint32_t> by_object;
  /// The lines that run an extension, and give Python none of the objects that leaked. An object
  /// that was made on such a line lost its count there.
  std::set<Line> closed_lines;
};

/// `snapshot` follows the log's step, and is the last that `rising` has.
CountTakers find_count_takers(const StoreLog& log, const Snapshot& snapshot,
                              const RisingCounts& rising);

}  // namespace unpin
