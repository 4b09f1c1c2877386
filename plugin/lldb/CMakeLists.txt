if(NOT LLDB_INCLUDE_DIR)
  message(STATUS "The LLDB plugin is left out: install liblldb-dev, or set LLDB_INCLUDE_DIR")
  return()
endif()

# liblldb is not linked: the debugger that loads the plugin brings its own, whatever its version.
add_library(unpin_lldb MODULE plugin.cpp debug_console.cpp debugged_process.cpp loaded_core.cpp
            running.cpp stepper.cpp watchpoints.cpp)
target_include_directories(unpin_lldb SYSTEM PRIVATE ${LLDB_INCLUDE_DIR})
target_link_libraries(unpin_lldb PRIVATE unpin_commands)
set_target_properties(unpin_lldb PROPERTIES UNITY_BUILD ${UNPIN_UNITY})
target_compile_options(unpin_lldb PRIVATE -O1)
target_link_options(unpin_lldb PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,lazy)
set_target_properties(unpin_lldb PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# clang-tidy looks for its settings beside the unity file, which is in the build folder.
configure_file(.clang-tidy .clang-tidy COPYONLY)
