#include "loaded_core.h"

#include <lldb/API/SBFileSpec.h>
#include <lldb/API/SBModule.h>
#include <lldb/API/SBTarget.h>

#include <array>
#include <climits>

#include "capture/dump/dumped_process.h"

// SBProcess::GetCoreFile came with LLDB 18. A weak reference is null in the ones before.
__attribute__((weak, visibility("default"))) lldb::SBFileSpec core_file_of(
    lldb::SBProcess* process) __asm__("_ZN4lldb9SBProcess11GetCoreFileEv");

namespace unpin {
namespace {

std::string path_of(const lldb::SBFileSpec& file) {
  std::array<char, PATH_MAX> path{};
  file.GetPath(path.data(), path.size() - 1);
  return path.data();
}

}  // namespace

Result<std::unique_ptr<Target>> open_loaded_core(lldb::SBProcess& process) {
  const std::string path = core_file_of == nullptr ? "" : path_of(core_file_of(&process));
  if (path.empty())
    return fail("This LLDB does not say which core file it has loaded.", "Add --core FILE.");
  // LLDB has found these by its own executable, sysroot and search paths.
  BinarySearch search;
  lldb::SBTarget target = process.GetTarget();
  for (uint32_t index = 0; index < target.GetNumModules(); ++index)
    search.hints.push_back(path_of(target.GetModuleAtIndex(index).GetFileSpec()));
  return open_dump(path, search);
}

}  // namespace unpin
