#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace unpin {

/// Which of a job's processes a file is of. It is kept in the file's name, before the ending:
/// `F.HOST.rank2-of-4.unpin`, `F.HOST.pid77.unpin`, or with both for a worker that a rank started.
struct ProcessName {
  std::optional<uint64_t> rank;
  std::optional<uint64_t> pid;
  std::string host;
  std::optional<uint64_t> ranks;  // in the job, if the launcher says

  auto operator<=>(const ProcessName&) const = default;

  bool is_rank() const { return rank && !pid; }
  /// "rank 2", "process 77" or "process 77 of rank 2".
  std::string describe() const;
  /// `path` with this name in it.
  std::string put_in(const std::string& path) const;
  static std::optional<ProcessName> found_in(std::string_view path);
};

/// This machine's name, without its domain, as a file's name can hold it.
std::string host_name();

}  // namespace unpin
