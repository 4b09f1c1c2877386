# Stand-ins for NVIDIA's libraries, built on their real headers. With them the real agent and the
# real allocators of PyTorch, JAX and TensorFlow run where there is no GPU. No kernel runs.
function(cuda_double target name)
  add_library(${target} SHARED ${ARGN})
  target_link_libraries(${target} PUBLIC cuda_headers Threads::Threads ${CMAKE_DL_LIBS})
  target_compile_options(${target} PRIVATE -O0)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} CXX_VISIBILITY_PRESET default)
endfunction()

cuda_double(cupti_double cupti.double cupti.cpp)
cuda_double(driver_double cuda driver.cpp executor.cpp inert.cpp)
cuda_double(runtime_double cudart.double runtime.cpp)
cuda_double(nvml_double nvidia-ml nvml.cpp inert.cpp)
cuda_double(known_allocations known ${PROJECT_SOURCE_DIR}/scripts/lib/gpu_check/known.cpp)
set_target_properties(driver_double nvml_double PROPERTIES SOVERSION 1)
target_link_libraries(driver_double PUBLIC cupti_double)
target_link_libraries(runtime_double PUBLIC driver_double)
target_link_libraries(known_allocations PUBLIC runtime_double)
