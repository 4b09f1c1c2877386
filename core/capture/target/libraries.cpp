#include "capture/target/libraries.h"

#include <algorithm>
#include <utility>

#include "capture/target/loaded_image.h"
#include "capture/target/ranges.h"

namespace unpin {
namespace {

/// The kernel leaves the gaps between the loader's own segments open, and other memory comes to lie
/// there. The image is then in several parts.
std::vector<AddressRange> parts_of_image(const Memory& memory, const LoadedImage& image,
                                         const std::string& file) {
  std::vector<AddressRange> parts{image.range()};
  const std::vector<AddressRange>& segments = image.segments();
  for (size_t index = 1; index < segments.size(); ++index) {
    const AddressRange gap{segments[index - 1].end, segments[index].start};
    if (gap.end <= gap.start || gap.start <= parts.back().start || gap.end >= parts.back().end)
      continue;
    const auto is_foreign = [&](const Mapping& mapping) {
      return mapping.range.end > gap.start && mapping.range.start < gap.end && mapping.file != file;
    };
    if (std::ranges::none_of(memory.mappings(), is_foreign)) continue;
    parts.back().end = gap.start;
    parts.push_back({gap.end, image.range().end});
  }
  return parts;
}

}  // namespace

std::vector<LoadedLibrary> find_libraries(Memory& memory) {
  std::vector<LoadedLibrary> libraries;
  std::string_view previous;
  for (const Mapping& mapping : memory.mappings()) {
    if (!mapping.file.empty() && mapping.file != std::exchange(previous, mapping.file) &&
        holding(libraries, mapping.range.start) == nullptr) {
      const std::optional<LoadedImage> image = LoadedImage::at(memory, mapping.range.start);
      if (image && image->range().contains(mapping.range.start)) {
        const bool is_loader = image->find_symbol("_rtld_global") != Address::Null;
        for (const AddressRange& part : parts_of_image(memory, *image, mapping.file)) {
          libraries.insert(
              std::ranges::upper_bound(libraries, part.start, {},
                                       [](const LoadedLibrary& each) { return each.range.start; }),
              {.path = mapping.file, .range = part, .is_loader = is_loader});
        }
      }
    }
    const LoadedLibrary* owner = holding(libraries, mapping.range.start);
    if (!mapping.writable || owner == nullptr) continue;
    LoadedLibrary& library = libraries[owner - libraries.data()];
    // The kernel may have joined the library's zero-filled data to anonymous memory after it.
    const Address end =
        std::min(mapping.range.end, memory.architecture().round_up_to_page(library.range.end));
    for (const AddressRange& pages : memory.touched_pages({mapping.range.start, end}))
      library.data.push_back(pages);
  }
  return libraries;
}

}  // namespace unpin
