#pragma once

#include <optional>
#include <string>

#include "capture/python/layout.h"
#include "capture/target/loaded_image.h"

namespace unpin::python {

/// Which CPython an executable or library is.
struct Release {
  unsigned major = 0;
  unsigned minor = 0;
  std::optional<unsigned> micro;  // before 3.11 only `sys` has it
  std::string prerelease;         // "a1" or "b2", whose layouts are not yet the final ones
  bool is_free_threaded = false;

  static Release of(Memory& memory, const LoadedImage& image);

  /// Null when there is no table for it.
  const Layout* layout() const;
  /// "3.8", "3.15.0b1" or "3.13.2 free-threaded".
  std::string name() const;
};

}  // namespace unpin::python
