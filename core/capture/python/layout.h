#pragma once

#include <cstdint>
#include <span>

// Byte offsets in CPython's structs, named after the fields of its headers. Those that are the
// same in every supported version are constants; the others are in a Layout, where 0 stands for a
// field that the version lacks.
//
// The header of a free-threaded build's objects is longer. Offsets and sizes of objects leave that
// out: they count from an object's "body" (Values::body), which always has its type at +8.
namespace unpin::python {

namespace abi {

inline constexpr uint64_t kRefcount = 0, kType = 8, kSize = 16, kObjectHeader = 16;
inline constexpr uint64_t kGcHeader = 16, kGcLinkFlags = 3, kGenerationSize = 24, kThreshold = 16;
inline constexpr uint64_t kBytesData = 32;
// The second of two words that PYTHONMALLOC=debug and -X dev put before an object.
inline constexpr uint64_t kObjectGuard = 0xFDFDFDFDFDFDFD00U | uint64_t{'o'};
inline constexpr uint64_t kThreadNext = 8, kThreadInterpreter = 16;

inline constexpr uint64_t kTpName = 24, kTpBasicSize = 32, kTpItemSize = 40, kTpFlags = 168;
inline constexpr uint64_t kTpWeakListOffset = 208, kTpMembers = 240, kTpBase = 256, kTpDict = 264;
inline constexpr uint64_t kTpDictOffset = 288, kTpBases = 336, kTpMro = 344, kTpSubclasses = 360;
inline constexpr uint64_t kTpTraverse = 184, kTpGetSet = 248;
inline constexpr uint64_t kTypeSize = 408;

inline constexpr uint64_t kStaticBuiltinFlag = 1U << 1U, kInlineValuesFlag = 1U << 2U;
inline constexpr uint64_t kManagedWeakListFlag = 1U << 3U, kManagedDictFlag = 1U << 4U;
inline constexpr uint64_t kImmutableFlag = 1U << 8U, kHeapTypeFlag = 1U << 9U;
inline constexpr uint64_t kGcFlag = 1U << 14U, kListFlag = 1U << 25U, kTupleFlag = 1U << 26U;
inline constexpr uint64_t kBytesFlag = 1U << 27U, kStringFlag = 1U << 28U, kDictFlag = 1U << 29U;
inline constexpr uint64_t kTypeFlag = 1U << 31U;

}  // namespace abi

/// Where an instance of a class keeps the values of its attributes until it has a dict.
enum class InstanceValues : uint8_t {
  None,        // it always has a dict
  BesideDict,  // behind a pointer of their own, before the object
  TaggedDict,  // behind the pointer to the dict, with its low bit set
  Inline,      // after the object
};

enum class LineTable : uint8_t { Increments, Ranges, Locations };

struct Layout {
  unsigned minor = 0;  // of Python 3
  bool is_free_threaded = false;

  /// Where _Py_DebugOffsets, at the start of _PyRuntime, states each of these.
  struct {
    uint64_t interpreters, interpreter_size, sysdict, thread_size, current_frame, native_id,
        collecting;
  } stated{};
  uint64_t first_interpreter = 0;  // in _PyRuntime
  struct {
    uint64_t size, next, threads, runtime, gc;
    uint64_t sysdict, builtins, modules;
    uint64_t exit_handlers;  // 0 where they are not a Python list
    uint64_t unique_ids;
  } interpreter{};
  struct {
    uint64_t enabled, generations, generation0, permanent, collecting;
  } gc{};
  struct {
    uint64_t size;
    uint64_t c_frame;  // where it is 0, `current_frame` is in the thread itself
    uint64_t current_frame, profiler, tracer, raised, handled, dict, context, frame_chunk;
    uint64_t native_id, pthread;
    uint64_t own_counts;  // _PyThreadStateImpl.refcounts
  } thread{};
  /// _PyInterpreterFrame, or PyFrameObject where `has_heap_frames`.
  struct {
    uint64_t code, previous, function, locals, frame_object, owner, instruction, stack_top, slots;
    uint64_t bytecode_copy;  // tlbc_index
  } frame{};
  struct {
    uint64_t code;  // 0 where only the frame has it
    uint64_t name, qualname, handled, finalizer, state, frame;
  } generator{};
  struct {
    int8_t first_suspended, last_suspended, running, cleared;
  } generator_state{};
  struct {
    uint64_t constants, names, file, name, qualname, line_table, handlers;
    uint64_t local_names, local_kinds, cell_names, free_names;
    uint64_t argument_count, stack_size, first_line, free_count;
    uint64_t first_cache, executors, monitoring, extra, bytecode_copies;
    uint64_t bytecode;  // 0 where the instructions follow the fixed part
    uint64_t size;
  } code{};
  struct {
    uint64_t lines, instruction_opcodes;
  } monitoring{};
  struct {
    uint64_t code, annotate, type_params;
  } function{};
  struct {
    uint64_t size, name, slots, qualname, cached_keys, module;
  } heap_type{};
  struct {
    uint64_t ascii_data, compact_data;
    unsigned kind_bit;  // in `state`, where `compact` and `ascii` follow it
  } string{};

  uint64_t longer_header = 0;
  uint64_t gc_header = abi::kGcHeader;
  uint64_t managed_dict = 0;  // before the object
  uint64_t tuple_items = 0;
  uint64_t pool_size = 0;  // of the allocator for small objects
  uint32_t jump_unit = 1;  // what jumps and f_lasti count for one code unit
  InstanceValues instance_values = InstanceValues::None;
  LineTable line_table = LineTable::Increments;
  bool has_heap_frames = false;
  bool has_exception_triples = false;  // the type and the traceback are on either side of the value
  bool has_typed_dict_keys = false;    // dk_kind, and no hashes beside string keys
  bool has_tagged_integer_size = false;  // lv_tag in place of ob_size
  bool has_stack_references = false;     // _PyStackRef in frames, and a pointer for the stack's top
  bool has_flags_in_count = false;
  bool has_linked_free_lists = false;  // through the first word; before, lists and dicts had arrays
};

/// Null for a version that unpin has no table for.
const Layout* layout_for(unsigned major, unsigned minor, bool is_free_threaded);

/// Oldest first.
std::span<const Layout> standard_layouts();
const Layout& free_threaded_layout();

}  // namespace unpin::python
