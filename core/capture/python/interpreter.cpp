#include "capture/python/interpreter.h"

#include <absl/container/flat_hash_set.h>
#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "capture/python/release.h"
#include "capture/python/values.h"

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

bool is_interpreter(const LoadedImage& image) {
  return image.find_symbol("PyType_Type") != Address::Null;
}

Error unsupported_version(uint64_t pid, std::string_view version) {
  return {fmt::format("Process {} runs Python {}, which unpin cannot read.", pid, version),
          fmt::format("Run the program under CPython 3.{} to 3.{}, or free-threaded 3.{}.",
                      standard_layouts().front().minor, standard_layouts().back().minor,
                      free_threaded_layout().minor)};
}

/// From 3.13 the runtime states some of its own layout, and patch releases do move these.
Layout fit_to_target(Layout layout, Memory& memory, Address runtime) {
  if (layout.stated.interpreters == 0) return layout;
  const auto stated = [&](uint64_t place) {
    return uint64_t{memory.get<uint32_t>(runtime + place)};
  };
  auto& state = layout.interpreter;
  layout.first_interpreter = stated(layout.stated.interpreters);
  state.size = stated(layout.stated.interpreter_size);
  const uint64_t shift = stated(layout.stated.sysdict) - state.sysdict;
  for (uint64_t* later :
       {&state.sysdict, &state.builtins, &state.modules, &state.exit_handlers, &state.unique_ids}) {
    if (*later != 0) *later += shift;
  }
  // The interpreter's lock, with its two mutexes, lies before these.
  for (uint64_t* later : {&state.exit_handlers, &state.unique_ids}) {
    if (*later != 0) *later += 2 * memory.architecture().longer_mutex;
  }
  if (layout.thread.own_counts != 0)
    layout.thread.own_counts += stated(layout.stated.thread_size) - layout.thread.size;
  return layout;
}

/// Debian's builds align the heads of the collector's lists to four bytes, which moves them up.
void fit_collector(Layout& layout, Memory& memory, Address state) {
  constexpr uint64_t kPadding = 4;
  const Address gc = state + layout.interpreter.gc;
  const auto has_a_list_at = [&](uint64_t generations) {
    return std::ranges::any_of(std::array{0, 1, 2}, [&](uint64_t index) {
      const Address head = gc + generations + index * abi::kGenerationSize;
      const Address first{memory.word(head) & ~abi::kGcLinkFlags};
      return (memory.word(first + platform::kWord) & ~abi::kGcLinkFlags) == raw(head);
    });
  };
  if (has_a_list_at(layout.gc.generations) || !has_a_list_at(layout.gc.generations - kPadding))
    return;
  // A pointer in between is aligned as before, and so is all that follows it.
  if (layout.gc.permanent == layout.gc.generations + 3 * abi::kGenerationSize)
    layout.gc.permanent -= kPadding;
  layout.gc.generations -= kPadding;
}

/// A program that embeds Python and names one of its variables gets its own copy from the loader.
/// The library's is then unused, but its pointers lead to the copies.
Address type_of_types(Memory& memory, const LoadedImage& image, const Layout& layout) {
  return Values(memory, layout).type_of(image.find_symbol("PyType_Type"));
}

/// The _PyRuntime that is in use, which for the same reason may be in another file than `image`.
Address find_runtime(Memory& memory, const LoadedImage& image, const Layout& layout) {
  const auto is_started = [&](Address runtime) {
    return memory.word(runtime + fit_to_target(layout, memory, runtime).first_interpreter) != 0;
  };
  const Address own = image.find_symbol("_PyRuntime");
  if (is_started(own)) return own;
  for (const Mapping& file : candidate_files(memory)) {
    const std::optional<LoadedImage> other = LoadedImage::at(memory, file.range.start);
    // A file that has the functions too is another interpreter.
    if (!other || other->find_symbol("Py_Initialize") != Address::Null) continue;
    const Address copy = other->find_symbol("_PyRuntime");
    if (copy != Address::Null && is_started(copy)) return copy;
  }
  return own;
}

std::optional<std::string_view> contradiction_in_objects(Memory& memory, const LoadedImage& image,
                                                         const Layout& layout) {
  const Values values(memory, layout);
  const auto size_of = [&](std::string_view type) {
    return values.basic_size(image.find_symbol(type));
  };
  const Address type_type = type_of_types(memory, image, layout);
  if (values.type_of(type_type) != type_type) return "the object header";
  if (size_of("PyType_Type") != layout.heap_type.size) return "type objects";
  if (size_of("PyCode_Type") != layout.code.size) return "code objects";
  if (layout.has_heap_frames ? size_of("PyFrame_Type") != layout.frame.slots + platform::kWord
                             : size_of("PyGen_Type") != layout.generator.frame + layout.frame.slots)
    return "frames";
  if (size_of("PyUnicode_Type") != layout.string.compact_data + platform::kWord) return "strings";
  if (size_of("PyTuple_Type") != layout.tuple_items) return "tuples";
  return std::nullopt;
}

/// Checks the main interpreter, as the others come and go while the target runs.
std::optional<std::string_view> contradiction_in_state(Memory& memory, const Interpreter& python,
                                                       Address state) {
  const Layout& layout = *python.layout;
  const auto differs = [&](uint64_t place, uint64_t offset) {
    return place != 0 && memory.word(python.runtime + place) != offset;
  };
  const auto is_dict_or_null = [&](uint64_t field) {
    const Address dict = memory.pointer(state + field);
    // A core that is cut short lists memory that it does not have.
    const bool is_missing =
        memory.is_mapped(dict, platform::kWord) && !memory.view(dict, platform::kWord);
    return dict == Address::Null || is_missing ||
           Values(memory, layout).has_type_flag(dict, abi::kDictFlag);
  };
  if (memory.pointer(state + layout.interpreter.runtime) != python.runtime ||
      !is_dict_or_null(layout.interpreter.sysdict) || !is_dict_or_null(layout.interpreter.modules))
    return "the interpreter";
  const Address gc = state + layout.interpreter.gc;
  if (differs(layout.stated.collecting, layout.gc.collecting) ||
      (layout.gc.generation0 != 0 &&
       memory.pointer(gc + layout.gc.generation0) != gc + layout.gc.generations))
    return "the collector";
  if (differs(layout.stated.current_frame, layout.thread.current_frame) ||
      differs(layout.stated.native_id, layout.thread.native_id))
    return "threads";
  if (layout.is_free_threaded) {
    // The table of objects that threads count for themselves doubles as it grows, and a thread's
    // array follows it.
    const uint64_t size = memory.word(state + layout.interpreter.unique_ids + 3 * platform::kWord);
    const auto follows_it = [&](Address thread) {
      return std::has_single_bit(memory.word(thread + layout.thread.own_counts + platform::kWord));
    };
    if (!std::has_single_bit(size) ||
        std::ranges::none_of(python.threads(memory, state), follows_it))
      return "reference counts";
  }
  return std::nullopt;
}

std::optional<unsigned> micro_version(Memory& memory, const Layout& layout, Address state) {
  const Values values(memory, layout);
  const std::optional<uint32_t> version = values.small_integer(
      values.lookup(memory.pointer(state + layout.interpreter.sysdict), "hexversion"));
  if (!version || (*version >> 16U & 0xFFU) != layout.minor) return std::nullopt;
  return *version >> 8U & 0xFFU;
}

Result<Interpreter> examine(Memory& memory, const LoadedImage& image, uint64_t pid) {
  Release release = Release::of(memory, image);
  if (release.layout() == nullptr) return fail(unsupported_version(pid, release.name()));
  const Address runtime = find_runtime(memory, image, *release.layout());
  const auto layout = std::make_shared<Layout>(fit_to_target(*release.layout(), memory, runtime));
  Interpreter python{.layout = layout,
                     .version = release.name(),
                     .runtime = runtime,
                     .type_type = type_of_types(memory, image, *release.layout())};
  const std::vector<Address> states = python.states(memory);
  if (states.empty()) {
    return fail(
        fmt::format("Python is loaded in process {}, but has not started or has shut down.", pid),
        "Let the program run further, then try again.");
  }
  fit_collector(*layout, memory, states.back());
  auto part = contradiction_in_objects(memory, image, *python.layout);
  if (!part) part = contradiction_in_state(memory, python, states.back());
  if (part) {
    return fail(fmt::format("Process {} runs a build of Python {} whose layout of {} is not the "
                            "standard one.",
                            pid, python.version, *part),
                "Run the program under a stock build of CPython.");
  }
  if (!release.micro) release.micro = micro_version(memory, *python.layout, states.back());
  python.version = release.name();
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
                     fmt::format("unpin reads {} processes only.", supported_machines())};
    }
    if (!is_interpreter(*image)) continue;
    Result<Interpreter> python = examine(memory, *image, pid);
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

bool Interpreter::may_be_loaded(Memory& memory) {
  return std::ranges::any_of(candidate_files(memory), [&](const Mapping& file) {
    const std::optional<LoadedImage> image = LoadedImage::at(memory, file.range.start);
    return image && (!image->is_supported() || is_interpreter(*image));
  });
}

std::vector<Address> Interpreter::states(Memory& memory) const {
  std::vector<Address> found;
  for (Address state = memory.pointer(runtime + layout->first_interpreter);
       state != Address::Null && found.size() < kMostInterpreters;
       state = memory.pointer(state + layout->interpreter.next)) {
    found.push_back(state);
  }
  return found;
}

std::vector<Address> Interpreter::threads(Memory& memory, Address state) const {
  std::vector<Address> found;
  absl::flat_hash_set<Address> seen;
  for (Address thread = memory.pointer(state + layout->interpreter.threads);
       memory.pointer(thread + abi::kThreadInterpreter) == state && seen.insert(thread).second;
       thread = memory.pointer(thread + abi::kThreadNext)) {
    found.push_back(thread);
  }
  return found;
}

bool Interpreter::is_collecting(Memory& memory) const {
  return std::ranges::any_of(states(memory), [&](Address state) {
    return memory.get<int32_t>(state + layout->interpreter.gc + layout->gc.collecting) != 0;
  });
}

}  // namespace unpin::python
