#include <sys/mman.h>

#include <cstdlib>

#include "capture/capture.h"
#include "capture/dump/dumped_process.h"
#include "capture/target/loaded_image.h"
#include "capture/target/variable_names.h"
#include "fuzz/targets.h"

namespace unpin::fuzz {
namespace {

/// A process that has nothing mapped but one file, whole.
class MappedFile final : public Target {
 public:
  static constexpr Address kStart{0x400000};

  MappedFile(std::string path, std::string_view bytes) : path_(std::move(path)), bytes_(bytes) {
    const uint64_t page_size = kFallbackArchitecture.page_size;
    bytes_.resize((bytes.size() / page_size + 1) * page_size);
  }

  uint64_t pid() const override { return 1; }
  Result<std::vector<Mapping>> mappings() override {
    return std::vector<Mapping>{{{kStart, kStart + bytes_.size()}, false, path_}};
  }
  Result<size_t> read(Address address, std::span<std::byte> into) override {
    return bytes_.copy(reinterpret_cast<char*>(into.data()), into.size(),
                       raw(address) - raw(kStart));
  }

 private:
  std::string path_;
  std::string bytes_;
};

void read_images(Target& target) {
  Memory memory(target, *target.mappings());
  for (const Mapping& mapping : memory.mappings()) {
    target.touched_pages(mapping.range);
    const std::optional<LoadedImage> image = LoadedImage::at(memory, mapping.range.start);
    if (!image) continue;
    image->find_symbol("PyType_Type");
    VariableNames(memory, mapping.range.start).at(image->range().end - platform::kWord);
  }
}

}  // namespace

bool dump(std::string_view input) {
  const File file(::memfd_create("input", MFD_CLOEXEC));
  if (!file.write(input)) std::abort();
  const std::string path = "/proc/self/fd/" + std::to_string(file.descriptor());
  // Any folder without binaries will do: the paths in the input must lead nowhere.
  const Result<std::unique_ptr<Target>> target = open_dump(path, {.sysroot = "/proc/self/fdinfo"});
  if (!target) {
    MappedFile library(path, input);
    if (input.starts_with(ELFMAG)) read_images(library);
    return false;
  }
  read_images(**target);
  Progress progress;
  if (const Result<Snapshot> snapshot = capture(**target, progress)) report_on(*snapshot);
  return true;
}

}  // namespace unpin::fuzz
