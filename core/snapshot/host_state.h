#pragma once

#include <vector>

#include "snapshot/model.h"

// Where a process's resident memory was at the capture. These records are stored in .unpin files
// as they are here, so values and fields are only ever appended (docs/file-format.md).
namespace unpin {

enum class Allocator : uint8_t { Glibc, Jemalloc, Tcmalloc, Mimalloc, Last = Mimalloc };

/// What some resident bytes are. The comments say what a part's `name` is.
enum class HostUse : uint8_t {
  Buffers,
  PythonObjects,
  PythonFree,
  HeldByObjects,  // blocks of malloc that Python objects lead to; their class
  HeldByLibrary,  // blocks that a library's variables lead to; its file
  HeldOtherwise,  // blocks that only stacks, other mappings or the interpreter's objects lead to
  Leaked,
  Free,             // in an allocator's heap; the file that the allocator is in
  FreeInThreadTop,  // at the end of one of glibc's further arenas
  Bookkeeping,      // an allocator's own tables; its file
  LeakedMapping,
  Anonymous,        // the name that the mapping was given, if any
  MappedByObjects,  // anonymous mappings that Python objects lead to; their class
  GeneratedCode,
  LibraryData,  // the pages of its variables that were written; its file
  Stacks,
  Shared,   // the file
  Library,  // its file
  File,     // likewise
  Device,   // likewise
  Last = Device,
};

/// The resident bytes that have one use and one holder.
struct HostPart {
  HostUse use = HostUse::Anonymous;
  Allocator allocator = Allocator::Glibc;  // of free bytes
  uint8_t is_copied = 0;                   // from the parent, by a write since the fork
  uint8_t reserved = 0;
  StringId name{};
  StringId cpp_namespace{};  // of the nearest C++ objects that lead to a library's blocks
  uint32_t count = 0;        // of blocks or mappings
  uint64_t bytes = 0;
  uint64_t proportional_bytes = 0;  // with each page divided among the processes that map it
  uint64_t bytes_in_buffers = 0;    // of a file or shared memory: what tensors can reach of it
};

/// Native blocks in use that are neither buffers nor a Python object's. They were allocated at one
/// place, or, if that is not known, nothing points at them and they look alike.
struct NativeGroup {
  StackId stack = StackId::None;
  StringId cpp_class{};
  uint64_t block_size = 0;  // 0 if the sizes differ
  uint64_t blocks = 0;
  uint64_t bytes = 0;
  uint64_t leaked_bytes = 0;  // those that nothing points at
  StringId cpp_namespace{};   // of the nearest C++ objects that lead to the others
  uint8_t is_mapped = 0;      // by mmap, and not by malloc
  std::array<uint8_t, 3> reserved{};
};

/// The nearest cgroup that limits the process's memory. All are zero if there is none.
struct CgroupUse {
  uint64_t limit = 0;
  uint64_t used = 0;
  uint64_t anonymous = 0;  // these three are parts of `used`
  uint64_t shared = 0;
  uint64_t file_cache = 0;
};

struct HostTotals {
  uint64_t resident_bytes = 0;      // the kernel's Rss
  uint64_t proportional_bytes = 0;  // its Pss
  uint64_t swapped_bytes = 0;
  uint64_t lazy_free_bytes = 0;        // resident, but given up with MADV_FREE
  uint64_t unmapped_shared_bytes = 0;  // behind its descriptors, and in nobody's Rss
  uint64_t trim_frees_bytes = 0;
  CgroupUse cgroup;
  uint32_t threads = 0;
  uint8_t is_from_kernel = 0;  // otherwise every page that could be read counts as resident
  uint8_t was_sampled = 0;     // by the allocation sampler
  uint8_t was_searched = 0;    // for leaked blocks
  uint8_t reserved = 0;
};

struct HostState {
  std::vector<HostTotals> totals;  // exactly one
  std::vector<HostPart> parts;
  std::vector<NativeGroup> groups;
};

}  // namespace unpin
