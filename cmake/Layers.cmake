# The source is in layers. Each is a folder and a static library, and may include only the layers
# that it names and theirs. The build fails on any other include (CheckLayers.cmake).

# The libraries that every layer has, and their precompiled headers.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/common.cpp CONTENT "")
add_library(unpin_common STATIC ${PROJECT_BINARY_DIR}/common.cpp)
target_link_libraries(unpin_common PUBLIC fmt::fmt tl::expected absl::flat_hash_map absl::flat_hash_set
                      absl::strings Threads::Threads)
target_precompile_headers(unpin_common PRIVATE
  <absl/container/flat_hash_map.h> <absl/container/flat_hash_set.h>
  <absl/strings/ascii.h> <absl/strings/numbers.h> <absl/strings/str_replace.h>
  <absl/strings/str_split.h> <fmt/format.h> <fmt/ranges.h> <tl/expected.hpp>
  <algorithm> <array> <atomic> <chrono> <deque> <filesystem> <functional> <future> <map> <memory>
  <numeric> <optional> <queue> <set> <span> <string> <thread> <vector>)

# A precompiled header differs in every clone, so ccache hashes what it is made from instead.
get_target_property(precompiled unpin_common PRECOMPILE_HEADERS)
foreach(suffix gch pch)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/CMakeFiles/unpin_common.dir/cmake_pch.hxx.${suffix}.sum
       CONTENT "@precompiled@ @fmt_VERSION@ @absl_VERSION@ @tl-expected_VERSION@")
endforeach()

# layer(FOLDER [FLAT] [USES FOLDER...] [LINKS LIBRARY...]) makes the library unpin_<FOLDER>, with `_`
# for `/`. A layer has its subfolders too, unless it is FLAT.
function(layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 arg FLAT "" "USES;LINKS")
  set(glob GLOB_RECURSE)
  if(arg_FLAT)
    set(glob GLOB)
  endif()
  file(${glob} files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp ${folder}/*.h)
  set_property(DIRECTORY APPEND PROPERTY layered_files ${files})
  list(FILTER files EXCLUDE REGEX "/main\\.cpp$")

  string(REPLACE "/" "_" target unpin_${folder})
  add_library(${target} STATIC ${files})
  target_include_directories(${target} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)

  # Headers cost the compiler and clang-tidy far more than the code does, so each folder is compiled
  # as one unit. Names in anonymous namespaces must therefore differ within a folder.
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${UNPIN_UNITY} UNITY_BUILD_MODE GROUP)
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH group)
    string(MAKE_C_IDENTIFIER ${group} group)
    set_source_files_properties(${file} PROPERTIES UNITY_GROUP ${group})
  endforeach()

  target_precompile_headers(${target} REUSE_FROM unpin_common)

  set(allowed ${folder})
  foreach(used IN LISTS arg_USES)
    string(REPLACE "/" "_" used_target unpin_${used})
    get_target_property(also ${used_target} allowed_layers)
    list(APPEND allowed ${also})
    target_link_libraries(${target} PUBLIC ${used_target})
  endforeach()
  list(REMOVE_DUPLICATES allowed)
  target_link_libraries(${target} PUBLIC unpin_common ${arg_LINKS})
  set_target_properties(${target} PROPERTIES allowed_layers "${allowed}")
  set_property(GLOBAL APPEND_STRING PROPERTY layer_table
               "list(APPEND layers ${folder})\nset(allowed_${folder} ${allowed})\n")
endfunction()

# check_layers(TARGET): building TARGET checks the includes of this directory's layers.
function(check_layers target)
  get_property(table GLOBAL PROPERTY layer_table)
  get_property(files DIRECTORY PROPERTY layered_files)
  set(input ${CMAKE_CURRENT_BINARY_DIR}/layers.cmake)
  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/layers.checked)
  set(script ${PROJECT_SOURCE_DIR}/cmake/CheckLayers.cmake)
  file(CONFIGURE OUTPUT ${input} CONTENT "@table@set(files @files@)\n" @ONLY)
  add_custom_command(OUTPUT ${stamp}
                     COMMAND ${CMAKE_COMMAND} -DTABLE=${input} -P ${script}
                     COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
                     DEPENDS ${files} ${input} ${script}
                     WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
                     COMMENT "Checking the layers of ${target}" VERBATIM)
  add_custom_target(${target}_layers DEPENDS ${stamp})
  add_dependencies(${target} ${target}_layers)
endfunction()
