# This comes before project(), which would fail with no remedy where there is no compiler.
function(stop_for_packages)
  list(JOIN ARGN " " packages)
  set(text "unpin cannot be built without these packages. On Debian or Ubuntu, run:\n"
           "    sudo apt install ${packages}\n"
           "Elsewhere, install their equivalents. Then try again.")
  message(FATAL_ERROR ${text})
endfunction()

find_program(ANY_CXX_COMPILER NAMES c++ g++ clang++)
if(NOT ANY_CXX_COMPILER AND NOT DEFINED ENV{CXX} AND NOT IS_ABSOLUTE "${CMAKE_CXX_COMPILER}")
  if(SKBUILD)
    stop_for_packages(g++)
  endif()
  stop_for_packages(g++ pkg-config libabsl-dev libcli11-dev libexpected-dev libfmt-dev
                    libtomlplusplus-dev libutf8proc-dev libxxhash-dev libzstd-dev nlohmann-json3-dev liblldb-19-dev)
endif()
