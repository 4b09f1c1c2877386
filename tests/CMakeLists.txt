find_package(GTest REQUIRED)

add_subdirectory(fuzz)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE unpin_commands fuzzed_snapshot fuzzed_dump GTest::gmock GTest::gtest_main)
# Optimising the tests' own code would take longer than running it.
target_compile_options(unit_tests PRIVATE -O0)
set_target_properties(unit_tests PROPERTIES UNITY_BUILD ${UNPIN_UNITY} UNITY_BUILD_BATCH_SIZE 0)
add_test(NAME unit_tests COMMAND unit_tests)

add_executable(dump_edges tools/dump_edges.cpp)
target_link_libraries(dump_edges PRIVATE unpin_report)

add_executable(dump_samples tools/dump_samples.cpp)
target_link_libraries(dump_samples PRIVATE unpin_capture_sampler)

file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/golden ${CMAKE_CURRENT_BINARY_DIR}/golden SYMBOLIC)
add_executable(trim_snapshot tools/trim_snapshot.cpp)
target_link_libraries(trim_snapshot PRIVATE unpin_report)
target_compile_options(trim_snapshot PRIVATE -O0)

add_library(faulty_reads MODULE tools/faulty_reads.cpp)
add_library(yama MODULE tools/yama.cpp)
add_library(allocations MODULE tools/allocations.cpp)
target_link_libraries(allocations PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# Every call must stay a call, in a frame that only the unwind tables describe.
target_compile_options(allocations PRIVATE -O0 -fno-builtin -fomit-frame-pointer)

if(TARGET unpin_cupti)
  add_subdirectory(cuda)
endif()

if(TARGET unpin_app)
  find_package(Qt6 REQUIRED COMPONENTS Test)
  file(GLOB gui_sources CONFIGURE_DEPENDS gui/*.cpp)
  add_executable(gui_tests ${gui_sources} unit/heap.cpp)
  target_include_directories(gui_tests PRIVATE unit)
  target_link_libraries(gui_tests PRIVATE unpin_app Qt6::Test GTest::gmock)
  target_compile_options(gui_tests PRIVATE -O0)
  set_target_properties(gui_tests PROPERTIES UNITY_BUILD ON)
  set_source_files_properties(unit/heap.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  add_dependencies(gui_tests unpin)
  add_test(NAME gui_tests COMMAND xvfb-run -a -s "-screen 0 1600x1000x24" $<TARGET_FILE:gui_tests>)

  add_executable(viewer_bench bench/viewer.cpp)
  target_link_libraries(viewer_bench PRIVATE unpin_app)
  target_compile_options(viewer_bench PRIVATE -O0)
endif()
