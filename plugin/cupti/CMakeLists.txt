# pip fetches the headers for the build of a wheel, into a folder that does not last.
if(SKBUILD AND NOT CUPTI_INCLUDE_DIR)
  find_path(fetched generated_cuda_meta.h PATH_SUFFIXES nvidia/cu13/include NO_CACHE)
  set(CUPTI_INCLUDE_DIR ${fetched})
  set(CUDA_INCLUDE_DIR ${fetched})
endif()
find_path(CUPTI_INCLUDE_DIR generated_cuda_meta.h
          HINTS $ENV{CUDA_HOME} /usr/local/cuda PATH_SUFFIXES include extras/CUPTI/include)
find_path(CUDA_INCLUDE_DIR cuda.h
          HINTS ${CUPTI_INCLUDE_DIR} $ENV{CUDA_HOME} /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_INCLUDE_DIR AND EXISTS ${CUDA_INCLUDE_DIR}/cuda.h)
  file(STRINGS ${CUDA_INCLUDE_DIR}/cuda.h cuda_is_recent REGEX "^#define CUDA_VERSION 1[3-9]")
endif()
if(NOT EXISTS ${CUPTI_INCLUDE_DIR}/generated_cuda_meta.h OR NOT cuda_is_recent)
  message(STATUS "The CUPTI ledger is left out: set CUPTI_INCLUDE_DIR to the headers of CUDA 13, "
                 "which the wheels in scripts/requirements/cuda-headers.txt have")
  return()
endif()

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUPTI_INCLUDE_DIR} ${CUDA_INCLUDE_DIR})

# It brings its own C++ runtime, since the program's may be older, and it is never unloaded.
add_library(unpin_cupti MODULE agent.cpp book.cpp caller.cpp calls.cpp
            ${PROJECT_SOURCE_DIR}/core/capture/gpu/find_cupti.cpp)
target_include_directories(unpin_cupti PRIVATE ${PROJECT_SOURCE_DIR}/core)
target_link_libraries(unpin_cupti PRIVATE cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(unpin_cupti PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,nodelete
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(unpin_cupti PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
