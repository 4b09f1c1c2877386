#include "capture/python/release.h"

#include <fmt/format.h>

#include <array>

namespace unpin::python {
namespace {

/// The releases from before Py_Version, newest first, each with a symbol that it introduced.
struct Marker {
  std::string_view symbol;
  unsigned major, minor;
};
constexpr auto kMarkers = std::to_array<Marker>({
    {"Py_NewRef", 3, 10},
    {"PyCMethod_Type", 3, 9},
    {"PyPickleBuffer_Type", 3, 8},
    {"PyContext_Type", 3, 7},
    {"PyAsyncGen_Type", 3, 6},
    {"PyCoro_Type", 3, 5},
    {"PyCapsule_Type", 2, 7},
});

}  // namespace

Release Release::of(Memory& memory, const LoadedImage& image) {
  const Address version = image.find_symbol("Py_Version");
  if (version == Address::Null) {
    const bool is_python_2 = image.find_symbol("PyString_Type") != Address::Null;
    for (const auto& [symbol, major, minor] : kMarkers) {
      if ((major == 2) == is_python_2 && image.find_symbol(symbol) != Address::Null)
        return {.major = major, .minor = minor};
    }
    return {};
  }
  const auto [serial, micro, minor, major] = memory.get<std::array<uint8_t, 4>>(version);
  Release release{.major = major, .minor = minor, .micro = micro};
  constexpr unsigned kCandidate = 0xC;
  if (serial / 16U < kCandidate)
    release.prerelease = fmt::format("{:x}{}", serial / 16, serial % 16);
  release.is_free_threaded = image.find_symbol("_Py_MergeZeroLocalRefcount") != Address::Null;
  return release;
}

const Layout* Release::layout() const {
  return prerelease.empty() ? layout_for(major, minor, is_free_threaded) : nullptr;
}

std::string Release::name() const {
  if (major == 0) return "3.4 or older";
  return fmt::format("{}.{}{}{}{}", major, minor, micro ? fmt::format(".{}", *micro) : "",
                     prerelease, is_free_threaded ? " free-threaded" : "");
}

}  // namespace unpin::python
