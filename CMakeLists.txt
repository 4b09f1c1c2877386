cmake_minimum_required(VERSION 3.22)
include(cmake/Prerequisites.cmake)
file(READ plugin/python/unpin/_version.py version)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(unpin VERSION ${version} LANGUAGES CXX)

option(UNPIN_TESTS "Build the tests" OFF)
option(UNPIN_FUZZERS "Build the fuzzers with the tests; needs Clang" OFF)
option(UNPIN_UNITY "Compile each folder as one unit" ON)
option(UNPIN_QUICK "Build only the command and the plugin, as fast as can be from nothing" OFF)
option(UNPIN_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The plugin links the same libraries, and must show LLDB nothing but its entry point.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Relative paths let every clone share one cache, and the rest lets it hold precompiled headers.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_PCH_EXTSUM=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
  add_compile_options($<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>
                      "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()

# GCC 12 reports a false overlap inside std::string.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict> $<$<BOOL:${UNPIN_WERROR}>:-Werror>)

# The indexes of addresses count bits. Every x86-64 processor since 2008 has an instruction for it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mpopcnt)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options(-fsigned-char -mbranch-protection=standard)
endif()

if(SKBUILD)
  include(cmake/PinnedDependencies.cmake)
else()
  include(cmake/Dependencies.cmake)
endif()
include(cmake/Embed.cmake)
if(UNPIN_QUICK)
  include(cmake/QuickBuild.cmake)
  add_subdirectory(plugin/lldb)
  add_subdirectory(plugin/sampler)
  return()
endif()
include(cmake/Layers.cmake)
add_subdirectory(core)
add_subdirectory(plugin/lldb)
add_subdirectory(plugin/cupti)
add_subdirectory(plugin/sampler)
# The viewer has a wheel of its own, for which scripts/package sets this.
if(UNPIN_VIEWER OR NOT SKBUILD)
  add_subdirectory(gui)
endif()
include(cmake/Install.cmake)
if(UNPIN_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
