# These load into every program on the way to Python, so they need only libc. The unwinder is a
# private copy of the compiler's, which the program's exceptions never see.
function(preloaded_library name)
  add_library(${name} MODULE ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/core)
  target_compile_options(${name} PRIVATE -O2 -fno-exceptions -fno-rtti -fno-plt -fno-sanitize=all
                         -fasynchronous-unwind-tables -ftls-model=initial-exec)
  target_link_libraries(${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc -fno-sanitize=all
                      LINKER:--as-needed,--exclude-libs=ALL,-z,now,-z,nodelete,-z,defs)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  # The command preloads them, so whatever builds it builds them too.
  add_dependencies(unpin ${name})
endfunction()

preloaded_library(unpin_sampler
  allocator_trace.cpp blocks.cpp devices.cpp mappings.cpp native_stack.cpp next.cpp objects.cpp python_stack.cpp rows.cpp
  sample.cpp start.cpp table.cpp timeline.cpp unwinder.cpp
  ${PROJECT_SOURCE_DIR}/core/capture/python/layout.cpp
  ${PROJECT_SOURCE_DIR}/core/capture/python/line_table.cpp)
target_link_options(unpin_sampler PRIVATE LINKER:--wrap=_Unwind_Find_FDE)
preloaded_library(unpin_sampler_new operators.cpp)
