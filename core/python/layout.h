#pragma once

#include <cstdint>
#include <string>

// Byte offsets in CPython's structs, named after the fields of its headers. Those that are the
// same in every supported version are constants; the others are in a Layout.
namespace unpin::python {

namespace abi {

inline constexpr uint64_t kRefcount = 0, kType = 8, kSize = 16, kObjectHeader = 16;
inline constexpr uint64_t kGcHeader = 16, kGcLinkFlags = 3, kGenerationSize = 24;
inline constexpr uint64_t kManagedDict = 24, kManagedValues = 32;  // before the object
inline constexpr uint64_t kTupleItems = 24, kBytesData = 32;

inline constexpr uint64_t kRuntimeInterpreters = 40, kInterpreterNext = 0;
inline constexpr uint64_t kThreadNext = 8, kThreadInterpreter = 16, kThreadCFrame = 56;
inline constexpr uint64_t kThreadProfiler = 80, kThreadTracer = 88;

// From the start of the collector's state.
inline constexpr uint64_t kGcEnabled = 12, kGcGenerations = 24, kGcGeneration0 = 96;
inline constexpr uint64_t kGcPermanent = 104, kGcCollecting = 200;

inline constexpr uint64_t kTpName = 24, kTpBasicSize = 32, kTpItemSize = 40, kTpFlags = 168;
inline constexpr uint64_t kTpWeakListOffset = 208, kTpMembers = 240, kTpBase = 256, kTpDict = 264;
inline constexpr uint64_t kTpDictOffset = 288, kTpBases = 336, kTpMro = 344, kTpSubclasses = 360;
inline constexpr uint64_t kTpTraverse = 184, kTpGetSet = 248;
inline constexpr uint64_t kTypeSize = 408;

inline constexpr uint64_t kStaticBuiltinFlag = 1U << 1U, kManagedDictFlag = 1U << 4U;
inline constexpr uint64_t kImmutableFlag = 1U << 8U, kHeapTypeFlag = 1U << 9U;
inline constexpr uint64_t kGcFlag = 1U << 14U, kTupleFlag = 1U << 26U, kBytesFlag = 1U << 27U;
inline constexpr uint64_t kStringFlag = 1U << 28U, kDictFlag = 1U << 29U, kTypeFlag = 1U << 31U;

inline constexpr uint64_t kCodeConsts = 24, kCodeNames = 32, kCodeExceptionTable = 40;
inline constexpr uint64_t kCodeLocalNames = 96, kCodeLocalKinds = 104, kCodeFile = 112;
inline constexpr uint64_t kCodeName = 120, kCodeQualname = 128, kCodeLineTable = 136;

inline constexpr uint64_t kFrameInstruction = 56, kFrameStackTop = 64, kFrameLocalsPlus = 72;

inline constexpr uint64_t kFunctionCode = 48;

}  // namespace abi

struct Layout {
  unsigned minor;  // of Python 3

  struct {
    uint64_t threads, runtime, gc, sysdict, builtins, modules;
  } interpreter;
  struct {
    uint64_t current_frame;  // in _PyCFrame
    uint64_t raised, handled, dict, native_id, context, frame_chunk;
  } thread;
  struct {
    uint64_t code, previous, function, locals, frame_object, owner;
  } frame;
  struct {
    uint64_t code;  // 0 where only the frame has it
    uint64_t name, qualname, handled, finalizer, state, frame;
  } generator;
  struct {
    uint64_t argument_count, stack_size, first_line, free_count;
    uint64_t monitoring;  // 0 before sys.monitoring
    uint64_t extra, instructions;
  } code;
  struct {
    uint64_t size, name, slots, qualname, cached_keys, module;
  } heap_type;
  struct {
    uint64_t ascii_data, compact_data;
  } string;
  uint64_t function_type_params;  // 0 where there are none
  bool tagged_instance_values;    // one word holds either the dict or, tagged, the values
  bool tagged_integer_size;       // lv_tag in place of ob_size
};

/// Null for a version that unpin has no table for.
const Layout* layout_for(unsigned major, unsigned minor);

/// "3.11 and 3.12".
std::string supported_versions();

}  // namespace unpin::python
