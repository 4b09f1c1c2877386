#pragma once

#include <sys/types.h>

#include <cstdlib>
#include <string_view>

// For the libraries that replace `open`. They cannot include <fcntl.h>, which declares it variadic.
inline constexpr int kWorkingFolder = -100;  // AT_FDCWD

/// The PID of "/proc/PID/mem", and 0 for any other path.
inline pid_t process_with_memory_at(const char* path) {
  constexpr std::string_view kStart = "/proc/";
  const std::string_view text = path;
  if (!text.starts_with(kStart) || !text.ends_with("/mem")) return 0;
  return static_cast<pid_t>(std::strtol(path + kStart.size(), nullptr, 10));
}
