#include "caller.h"

#include <link.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <span>

#include "capture/gpu/ledger_format.h"

namespace unpin::cupti {
namespace {

struct Search {
  uintptr_t address = 0;
  uintptr_t start = 0;  // of the code that held the last frame
  uintptr_t end = 0;
  std::string_view path;
};

bool is_plumbing(std::string_view path) {
  constexpr auto kPrefixes =
      std::to_array<std::string_view>({kLibraryName, "libcupti.", "libcuda.", "libcudart."});
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return std::ranges::any_of(kPrefixes,
                             [&](std::string_view prefix) { return name.starts_with(prefix); });
}

// dladdr would also look for the nearest symbol, and takes the lock that dlopen holds.
int find_library(dl_phdr_info* library, size_t /*size*/, void* data) {
  Search& search = *static_cast<Search*>(data);
  for (const ElfW(Phdr) & segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
    const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
    if (segment.p_type != PT_LOAD || search.address - start >= segment.p_memsz) continue;
    search.start = start;
    search.end = start + segment.p_memsz;
    search.path = *library->dlpi_name == '\0' ? program_invocation_name : library->dlpi_name;
    return 1;
  }
  return 0;
}

_Unwind_Reason_Code visit_frame(_Unwind_Context* frame, void* data) {
  Search& search = *static_cast<Search*>(data);
  search.address = _Unwind_GetIP(frame) - 1;
  if (search.start <= search.address && search.address < search.end) return _URC_NO_REASON;
  if (::dl_iterate_phdr(find_library, &search) != 0 && !is_plumbing(search.path))
    return _URC_END_OF_STACK;
  search.path = {};
  return _URC_NO_REASON;
}

}  // namespace

std::string_view calling_library() {
  Search search;
  _Unwind_Backtrace(visit_frame, &search);
  return search.path;
}

}  // namespace unpin::cupti
