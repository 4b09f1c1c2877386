#include "capture/target/libraries.h"

#include <utility>

#include "capture/target/loaded_image.h"
#include "capture/target/ranges.h"

namespace unpin {

std::vector<LoadedLibrary> find_libraries(Memory& memory) {
  std::vector<LoadedLibrary> libraries;
  std::string_view previous;
  for (const Mapping& mapping : memory.mappings()) {
    if (!mapping.file.empty() && mapping.file != std::exchange(previous, mapping.file) &&
        holding(libraries, mapping.range.start) == nullptr) {
      const std::optional<LoadedImage> image = LoadedImage::at(memory, mapping.range.start);
      if (image && image->range().contains(mapping.range.start))
        libraries.push_back({mapping.file, image->range()});
    }
    if (!mapping.writable || holding(libraries, mapping.range.start) == nullptr) continue;
    LoadedLibrary& library = libraries.back();
    // The kernel may have joined the library's zero-filled data to anonymous memory after it.
    const Address end =
        std::min(mapping.range.end, memory.architecture().round_up_to_page(library.range.end));
    for (const AddressRange& pages : memory.touched_pages({mapping.range.start, end}))
      library.data.push_back(pages);
  }
  return libraries;
}

}  // namespace unpin
