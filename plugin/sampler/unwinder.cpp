// Drives the compiler's unwinder, and stops it wherever it could fault. The copy in this library
// knows nothing of the frames that a JIT compiler registers, so it never takes the lock on them.

#include "unwinder.h"

#include <dlfcn.h>
#include <link.h>
#include <unwind.h>

#include <cstring>
#include <span>

#include "python_stack.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's --wrap gives these names.
extern "C" const void* __real__Unwind_Find_FDE(void* instruction, void* bases);

namespace unpin::sampler {
namespace {

constinit thread_local bool lacks_unwind_table = false;

struct Unwinding {
  uintptr_t start;
  uintptr_t in_python;  // an address in the frame of the interpreter's innermost loop, if known
  Backtrace& trace;
};

const char* library_at(uintptr_t instruction) {
#if __GLIBC_PREREQ(2, 35)
  dl_find_object found{};
  return ::_dl_find_object(pointer_to(instruction), &found) == 0 ? found.dlfo_link_map->l_name : "";
#else
  struct Search {
    uintptr_t instruction;
    const char* path;
  } search{instruction, ""};
  const auto visit = [](dl_phdr_info* library, size_t /*size*/, void* data) {
    Search& wanted = *static_cast<Search*>(data);
    for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (wanted.instruction - library->dlpi_addr - segment.p_vaddr < segment.p_memsz)
        wanted.path = library->dlpi_name;
    }
    return 0;
  };
  ::dl_iterate_phdr(visit, &search);
  return search.path;
#endif
}

/// Greenlets share their thread's stack, so what lies above one's first frame is not its callers.
bool is_in_greenlet(uintptr_t instruction) {
  return std::strstr(library_at(instruction), "/_greenlet.") != nullptr;
}

_Unwind_Reason_Code add_call(_Unwind_Context* context, void* data) {
  const auto& [start, in_python, trace] = *static_cast<Unwinding*>(data);
  const Call call{_Unwind_GetIP(context), _Unwind_GetCFA(context)};
  const bool is_past_python = start < in_python && in_python < call.stack_pointer;
  if (call.return_address == 0 || is_past_python) return _URC_END_OF_STACK;
  if (trace.depth != 0 || call.stack_pointer >= start) trace.calls[trace.depth++] = call;
  const bool is_last = lacks_unwind_table || trace.depth == kNativeDepth ||
                       is_in_interpreter_loop(call.return_address) ||
                       is_in_greenlet(call.return_address);
  return is_last ? _URC_END_OF_STACK : _URC_NO_REASON;
}

}  // namespace

/// Without a table the unwinder reads the code at the return address, which may be no address at
/// all. It is given another function's table instead, and is stopped before it uses that.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const void* __wrap__Unwind_Find_FDE(void* instruction, void* bases) {
  const void* entry = __real__Unwind_Find_FDE(instruction, bases);
  lacks_unwind_table = entry == nullptr;
  return entry != nullptr ? entry : __real__Unwind_Find_FDE(reinterpret_cast<void*>(unwind), bases);
}

void prepare_unwinder() {
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

void unwind(uintptr_t start, Backtrace& trace) {
  Unwinding unwinding{start, 0, trace};
  {
    const TableLock lock;
    unwinding.in_python = place_of_interpreter_loop();
  }
  // Before glibc 2.35 this takes the loader's lock, whose holder may be waiting for the table's.
  _Unwind_Backtrace(add_call, &unwinding);
}

}  // namespace unpin::sampler
