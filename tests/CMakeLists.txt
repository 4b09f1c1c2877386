find_package(GTest REQUIRED)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE unpin::commands GTest::gmock GTest::gtest_main)
# Optimising the tests' own code would take longer than running it.
target_compile_options(unit_tests PRIVATE -O0)
add_test(NAME unit_tests COMMAND unit_tests)

add_executable(dump_edges tools/dump_edges.cpp)
target_link_libraries(dump_edges PRIVATE unpin::formats)

add_library(faulty_reads MODULE tools/faulty_reads.cpp)
