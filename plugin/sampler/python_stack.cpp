#include "python_stack.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>

#include "capture/python/layout.h"
#include "capture/python/line_table.h"
#include "capture/sampler/fingerprint.h"
#include "rows.h"

// These are null in a program that is not Python, and in a version that lacks them.
// NOLINTBEGIN(bugprone-reserved-identifier)
#pragma GCC visibility push(default)
extern "C" {
[[gnu::weak]] const char* Py_GetVersion();
[[gnu::weak]] void* PyGILState_GetThisThreadState();
[[gnu::weak]] int Py_IsFinalizing();
[[gnu::weak]] int _Py_IsFinalizing();
[[gnu::weak]] void _Py_DecRefShared();
[[gnu::weak]] void _PyEval_EvalFrameDefault();
[[gnu::weak]] extern char PyCode_Type[], PyFrame_Type[], PyGen_Type[], _PyRuntime[];
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier)

namespace unpin::sampler {
namespace {

// A deeper stack keeps this many of its outermost frames, where the user's code is.
constexpr uint32_t kOuterFrames = 16;
constexpr uint32_t kLongestWalk = 4096;

constinit const python::Layout* layout = nullptr;
constinit decltype(&Py_IsFinalizing) is_finalizing = nullptr;
constinit uintptr_t loop_start = 0, loop_size = 0;

constexpr auto word_at = [](uintptr_t address) { return load<uintptr_t>(address); };

/// A debug build or an unknown release may have other offsets, and reading by ours could fault.
bool fits(const python::Layout& guess) {
  const auto size_of = [&](const char* type) {
    return word_at(address_of(type) + guess.longer_header + python::abi::kTpBasicSize) -
           guess.longer_header;
  };
  const uint64_t stated = guess.stated.current_frame;
  return size_of(PyCode_Type) == guess.code.size &&
         (guess.has_heap_frames
              ? size_of(PyFrame_Type) == guess.frame.slots + sizeof(uintptr_t)
              : size_of(PyGen_Type) == guess.generator.frame + guess.frame.slots) &&
         (stated == 0 || word_at(address_of(_PyRuntime) + stated) == guess.thread.current_frame);
}

/// This thread's PyThreadState. Shutdown frees those of daemon threads that are still in native
/// code, so its free has to wait for as long as this lives.
class OwnThread {
 public:
  OwnThread()
      : state_(layout == nullptr ? 0 : address_of(PyGILState_GetThisThreadState())),
        delay_(state_) {
    if (state_ != 0 && is_finalizing() != 0) state_ = 0;
  }

  /// What has the pointer to the innermost frame: a _PyCFrame, or the state itself.
  uintptr_t frame_holder() const {
    return state_ == 0 || layout->thread.c_frame == 0 ? state_
                                                      : word_at(state_ + layout->thread.c_frame);
  }

  uintptr_t innermost_frame() const {
    const uintptr_t holder = frame_holder();
    return holder == 0 ? 0 : word_at(holder + layout->thread.current_frame);
  }

 private:
  uintptr_t state_;
  DelayedFree delay_;
};

uintptr_t caller_of(uintptr_t frame) { return word_at(frame + layout->frame.previous); }

/// Each loop of the interpreter links in a frame of its own, which is on the native stack.
bool is_entry_frame(uintptr_t frame) {
  constexpr uint8_t kOwnedByFrameObject = 2;
  return !layout->has_heap_frames &&
         load<uint8_t>(frame + layout->frame.owner) > kOwnedByFrameObject;
}

/// 0 for a frame that runs no code of the program.
uintptr_t code_of(uintptr_t frame) {
  constexpr uintptr_t kTags = 3;
  if (is_entry_frame(frame)) return 0;
  const uintptr_t code = word_at(frame + layout->frame.code) & ~kTags;
  const bool is_code = code != 0 && word_at(code + layout->longer_header + python::abi::kType) ==
                                        address_of(PyCode_Type);
  return is_code ? code : 0;
}

/// Fills the stack from `depth` up to `limit`, and moves `frame` past what it took.
uint32_t copy_frames(uintptr_t& frame, PythonStack& stack, uint32_t depth, uint32_t limit) {
  for (; frame != 0 && depth < limit; frame = caller_of(frame)) {
    const uintptr_t code = code_of(frame);
    if (code == 0) continue;
    stack[depth++] = {Hidden(code), load<uint32_t>(frame + layout->frame.instruction),
                      fingerprint_of(*layout, code, word_at)};
  }
  return depth;
}

/// The frame from which at most `count` are left, or as near to it as a walk of bounded cost gets.
uintptr_t last_frames(uintptr_t frame, uint32_t count) {
  uint32_t seen = 0;
  for (uintptr_t ahead = frame; ahead != 0 && seen < kLongestWalk; ahead = caller_of(ahead)) {
    if (is_entry_frame(ahead) || ++seen <= count) continue;
    while (is_entry_frame(frame)) frame = caller_of(frame);
    frame = caller_of(frame);
  }
  return frame;
}

/// In code units.
uint32_t offset_of(uintptr_t frame, uintptr_t body) {
  const uintptr_t field = frame + layout->frame.instruction;
  if (layout->has_heap_frames) return load<uint32_t>(field) / layout->jump_unit;
  uintptr_t first = body + layout->code.size;
  if (layout->code.bytecode_copies != 0) {
    const uint64_t copy = load<uint32_t>(frame + layout->frame.bytecode_copy);
    first = word_at(word_at(body + layout->code.bytecode_copies) + (1 + copy) * sizeof first);
  }
  return (word_at(field) - first) / 2;
}

LoggedFrame line_of(uintptr_t frame, uintptr_t code) {
  const uintptr_t body = code + layout->longer_header;
  const uintptr_t lines = word_at(body + layout->code.line_table) + layout->longer_header;
  const auto first_line = load<uint32_t>(body + layout->code.first_line);
  const View view({static_cast<const std::byte*>(pointer_to(lines + python::abi::kBytesData)),
                   word_at(lines + python::abi::kSize)});
  python::Instruction instruction{.offset = offset_of(frame, body)};
  python::Positions(layout->line_table, view, first_line).locate(instruction);
  return {Hidden(code), instruction.line, first_line};
}

}  // namespace

bool has_python() { return layout != nullptr; }

uint64_t hash_python_stack() {
  const OwnThread thread;
  uint64_t hash = 0;
  uintptr_t frame = thread.innermost_frame();
  for (uint32_t depth = 0; frame != 0 && depth < kLoggedDepth; frame = caller_of(frame)) {
    if (is_entry_frame(frame)) continue;
    const uint64_t instruction = load<uint32_t>(frame + layout->frame.instruction);
    hash = (std::rotl(hash, 29) ^ word_at(frame + layout->frame.code) ^ instruction << 32U) *
           kHashMultiplier;
    ++depth;
  }
  return hash;
}

uint32_t list_python_lines(std::span<LoggedFrame> frames) {
  const OwnThread thread;
  uint32_t depth = 0;
  for (uintptr_t frame = thread.innermost_frame(); frame != 0 && depth < frames.size();
       frame = caller_of(frame)) {
    if (const uintptr_t code = code_of(frame)) frames[depth++] = line_of(frame, code);
  }
  return depth;
}

void find_python() {
  is_finalizing = Py_IsFinalizing != nullptr ? Py_IsFinalizing : _Py_IsFinalizing;
  if (Py_GetVersion == nullptr || is_finalizing == nullptr || _PyEval_EvalFrameDefault == nullptr)
    return;
  char* rest = nullptr;
  const unsigned major = std::strtoul(Py_GetVersion(), &rest, 10);
  const unsigned minor = std::strtoul(rest + 1, nullptr, 10);
  const python::Layout* guess = python::layout_for(major, minor, _Py_DecRefShared != nullptr);
  if (guess == nullptr || !fits(*guess)) return;
  layout = guess;

  Dl_info place{};
  void* symbol = nullptr;
  if (::dladdr1(reinterpret_cast<void*>(_PyEval_EvalFrameDefault), &place, &symbol,
                RTLD_DL_SYMENT) != 0 &&
      symbol != nullptr) {
    loop_start = address_of(place.dli_saddr);
    loop_size = static_cast<const ElfW(Sym)*>(symbol)->st_size;
  }
}

uint8_t record_python_stack(PythonStack& stack) {
  const OwnThread thread;
  uintptr_t frame = thread.innermost_frame();
  uint32_t depth = copy_frames(frame, stack, 0, kPythonDepth - kOuterFrames - 1);
  if (frame == 0) return depth;
  uintptr_t outer = last_frames(frame, kOuterFrames);
  if (outer != frame) stack[depth++] = {};
  return copy_frames(outer, stack, depth, kPythonDepth);
}

uintptr_t place_of_interpreter_loop() {
  const OwnThread thread;
  uintptr_t frame = thread.innermost_frame();
  if (frame == 0 || layout->has_heap_frames) return 0;
  if (layout->thread.c_frame != 0) return thread.frame_holder();
  while (frame != 0 && !is_entry_frame(frame)) frame = caller_of(frame);
  return frame;
}

bool is_in_interpreter_loop(uintptr_t instruction) { return instruction - loop_start < loop_size; }

}  // namespace unpin::sampler
