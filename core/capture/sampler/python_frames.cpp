#include "capture/sampler/python_frames.h"

#include "capture/python/frames.h"
#include "capture/sampler/fingerprint.h"

namespace unpin::sampler {

StackId PythonFrames::intern(std::span<const PythonFrame> frames) {
  StackId stack = StackId::None;
  bool is_in_gap = false;
  for (size_t index = frames.size(); index-- > 0;) {
    StackFrame frame = place_of(frames[index]);
    const bool is_unknown = frame.scope == ScopeId::None;
    if (std::exchange(is_in_gap, is_unknown) && is_unknown) continue;
    frame.caller = stack;
    stack = walker_.builder().stack(frame);
  }
  return stack;
}

const StackFrame& PythonFrames::place_of(const PythonFrame& frame) {
  const auto [known, is_new] =
      places_.try_emplace({frame.code.value(), frame.instruction, frame.fingerprint});
  if (is_new) known->second = find_place(frame);
  return known->second;
}

StackFrame PythonFrames::find_place(const PythonFrame& frame) {
  // Freed code can still look whole, so it counts only if the walk has reached it.
  const Address code{frame.code.value()};
  if (!frame.code || walker_.known_node_at(code) == NodeId::None) return {};
  const python::Type* type = walker_.heap().type_of_object(code);
  const auto word_at = [&](uint64_t address) { return walker_.memory().word(Address{address}); };
  if (type == nullptr || type->shape != Shape::Code ||
      fingerprint_of(walker_.layout(), raw(code), word_at) != frame.fingerprint)
    return {};
  const std::optional<uint32_t> offset = offset_in(code, frame.instruction);
  return {.scope = walker_.codes().at(code).scope,
          .line = offset ? python::line_at(walker_.heap(), code, *offset) : 0};
}

/// In code units.
std::optional<uint32_t> PythonFrames::offset_in(Address code, uint32_t instruction) {
  constexpr uint64_t kMostCopies = 4096;
  const python::Layout& layout = walker_.layout();
  const python::Values& values = walker_.values();
  if (layout.has_heap_frames) return instruction / layout.jump_unit;
  const auto offset_from = [&](Address first) {
    const uint32_t offset = (instruction - static_cast<uint32_t>(raw(first))) / 2;
    return offset < values.word(code, python::abi::kSize) ? std::optional(offset) : std::nullopt;
  };
  if (layout.code.bytecode_copies == 0) return offset_from(values.body(code) + layout.code.size);
  // Each thread of a free-threaded build runs a copy of its own.
  const Address array = values.field(code, layout.code.bytecode_copies);
  const python::Pointers copies(walker_.memory(), array + platform::kWord,
                                std::min(walker_.memory().word(array), kMostCopies));
  for (uint64_t index = 0; index < copies.size(); ++index) {
    if (const auto offset = offset_from(copies[index]); offset && copies[index] != Address::Null)
      return offset;
  }
  return std::nullopt;
}

}  // namespace unpin::sampler
