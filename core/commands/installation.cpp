#include "commands/installation.h"

#include <dlfcn.h>

#include <filesystem>

namespace unpin {

std::string programs_folder() {
  namespace fs = std::filesystem;
  std::error_code ignored;
  Dl_info self{};
  if (::dladdr(reinterpret_cast<void*>(&programs_folder), &self) != 0 &&
      std::string_view(self.dli_fname).ends_with(".so")) {
    return fs::weakly_canonical(self.dli_fname, ignored).parent_path().parent_path() / "bin";
  }
  return fs::read_symlink("/proc/self/exe", ignored).parent_path();
}

}  // namespace unpin
