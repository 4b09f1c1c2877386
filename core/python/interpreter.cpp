#include "python/interpreter.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "target/loaded_image.h"

namespace unpin::python {
namespace {

constexpr size_t kMostInterpreters = 4096;

/// The first mapping of each file, those with "python" in their name first.
std::vector<Mapping> candidate_files(const Memory& memory) {
  std::vector<Mapping> files;
  std::string_view previous;
  for (const Mapping& mapping : memory.mappings()) {
    if (!mapping.file.empty() && mapping.file != previous) files.push_back(mapping);
    previous = mapping.file;
  }
  std::ranges::stable_partition(files, [](const Mapping& mapping) {
    return file_name(mapping.file).find("python") != std::string_view::npos;
  });
  return files;
}

Error unsupported_version(uint64_t pid, std::string_view version) {
  return {fmt::format("Process {} runs Python {}, which unpin cannot read.", pid, version),
          fmt::format("Run the program under one of CPython {}.", supported_versions())};
}

/// Names the first thing in the target that contradicts the table.
std::optional<std::string_view> contradiction(Memory& memory, const LoadedImage& image,
                                              const Interpreter& python) {
  const Layout& layout = *python.layout;
  const auto size_of = [&](std::string_view type) {
    return memory.word(image.find_symbol(type) + abi::kTpBasicSize);
  };
  if (memory.pointer(python.type_type + abi::kType) != python.type_type) return "the object header";
  if (size_of("PyType_Type") != layout.heap_type.size) return "type objects";
  if (size_of("PyCode_Type") != layout.code.instructions) return "code objects";
  if (size_of("PyGen_Type") != layout.generator.frame + abi::kFrameLocalsPlus) return "generators";
  if (size_of("PyUnicode_Type") != layout.string.compact_data + platform::kWord) return "strings";
  for (const Address state : python.states(memory)) {
    const Address gc = state + layout.interpreter.gc;
    if (memory.pointer(state + layout.interpreter.runtime) != python.runtime)
      return "the interpreter";
    if (memory.pointer(gc + abi::kGcGeneration0) != gc + abi::kGcGenerations)
      return "the collector";
  }
  return std::nullopt;
}

Result<Interpreter> examine(Memory& memory, const LoadedImage& image, const Mapping& file,
                            uint64_t pid) {
  const Address version_symbol = image.find_symbol("Py_Version");
  if (version_symbol == Address::Null) {
    return fail(unsupported_version(pid, fmt::format("3.10 or older ({})", file_name(file.file))));
  }
  const auto [release, micro, minor, major] = memory.get<std::array<uint8_t, 4>>(version_symbol);
  Interpreter python{.layout = layout_for(major, minor),
                     .version = fmt::format("{}.{}.{}", major, minor, micro),
                     .runtime = image.find_symbol("_PyRuntime"),
                     .type_type = image.find_symbol("PyType_Type")};
  if (python.layout == nullptr) return fail(unsupported_version(pid, python.version));
  if (python.states(memory).empty()) {
    return fail(
        fmt::format("Python is loaded in process {}, but has not started or has shut down.", pid),
        "Let the program run further, then try again.");
  }
  if (const auto part = contradiction(memory, image, python)) {
    return fail(fmt::format("Process {} runs a build of Python {} whose layout of {} is not the "
                            "standard one.",
                            pid, python.version, *part),
                "Run the program under a stock build of CPython.");
  }
  return python;
}

}  // namespace

Result<Interpreter> Interpreter::find(Memory& memory, uint64_t pid) {
  // A static interpreter may also have an unused libpython loaded, so one failure is not the end.
  std::optional<Error> first_error;
  for (const Mapping& file : candidate_files(memory)) {
    const std::optional<LoadedImage> image = LoadedImage::at(memory, file.range.start);
    if (!image) continue;
    if (!image->is_supported() && !first_error) {
      first_error = {fmt::format("Process {} runs code for {}.", pid, image->processor()),
                     fmt::format("unpin reads {} processes only.", platform::kName)};
    }
    if (image->find_symbol("PyType_Type") == Address::Null) continue;
    Result<Interpreter> python = examine(memory, *image, file, pid);
    if (python) return python;
    if (!first_error) first_error = python.error();
  }
  if (const auto& failure = memory.failure()) return fail(*failure);
  if (first_error) return fail(*first_error);
  return fail(
      fmt::format("Process {} is not a Python process: nothing in it exports CPython's symbols.",
                  pid),
      "Give the id of the interpreter itself, not of a shell or launcher: `pgrep -af python`.");
}

std::vector<Address> Interpreter::states(Memory& memory) const {
  std::vector<Address> found;
  for (Address state = memory.pointer(runtime + abi::kRuntimeInterpreters);
       state != Address::Null && found.size() < kMostInterpreters;
       state = memory.pointer(state + abi::kInterpreterNext)) {
    found.push_back(state);
  }
  return found;
}

bool Interpreter::is_collecting(Memory& memory) const {
  return std::ranges::any_of(states(memory), [&](Address state) {
    return memory.get<int32_t>(state + layout->interpreter.gc + abi::kGcCollecting) != 0;
  });
}

}  // namespace unpin::python
