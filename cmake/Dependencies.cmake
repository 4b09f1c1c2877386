# One error names all that is missing, so that one command installs it.
set(missing "")

# require(NAME DEBIAN_PACKAGE)
macro(require name package)
  find_package(${name} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing ${package})
  endif()
endmacro()

find_package(Threads REQUIRED)
require(absl libabsl-dev)
require(CLI11 libcli11-dev)
require(fmt libfmt-dev)
require(nlohmann_json nlohmann-json3-dev)
require(tl-expected libexpected-dev)
require(PkgConfig pkg-config)
foreach(library zstd xxhash utf8proc)
  if(PkgConfig_FOUND)
    pkg_check_modules(${library} QUIET IMPORTED_TARGET lib${library})
  endif()
  if(NOT ${library}_FOUND)
    list(APPEND missing lib${library}-dev)
  endif()
endforeach()

# As headers only, so that no library is needed.
find_path(TOML_INCLUDE_DIR toml++/toml.h)
if(NOT TOML_INCLUDE_DIR)
  list(APPEND missing libtomlplusplus-dev)
endif()

file(GLOB llvm_folders /usr/lib/llvm-*)
list(SORT llvm_folders COMPARE NATURAL ORDER DESCENDING)
find_path(LLDB_INCLUDE_DIR lldb/API/SBDebugger.h HINTS ${llvm_folders} PATH_SUFFIXES include)
# pip hides the output of a build that succeeds, so a wheel must not lose its plugin quietly.
if(SKBUILD AND NOT LLDB_INCLUDE_DIR AND "$ENV{UNPIN_NO_LLDB}" STREQUAL "")
  list(APPEND missing liblldb-19-dev)
endif()

if(missing)
  stop_for_packages(${missing})
endif()
