# The build of scripts/demo. Most of the compiler's time goes into templates that every unit
# instantiates again, so this makes all of core/ two units, one for each of two processors.
add_compile_options(-Og -g0)
set(core ${PROJECT_SOURCE_DIR}/core)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${core} ${core}/*.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(unpin_commands STATIC)
foreach(source IN LISTS sources)
  set(group reporting)
  if(source MATCHES "^(base|snapshot|capture|launch|analysis/retention)/")
    set(group capturing)
  endif()
  target_sources(unpin_commands PRIVATE ${core}/${source})
  set_source_files_properties(${core}/${source} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(unpin_commands PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

target_include_directories(unpin_commands PUBLIC ${core})
target_include_directories(unpin_commands SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
target_compile_definitions(unpin_commands PRIVATE UNPIN_VERSION="${PROJECT_VERSION}")
target_link_libraries(unpin_commands PUBLIC
  fmt::fmt tl::expected absl::flat_hash_map absl::flat_hash_set absl::strings absl::time CLI11::CLI11
  nlohmann_json::nlohmann_json PkgConfig::zstd PkgConfig::xxhash PkgConfig::utf8proc Threads::Threads ${CMAKE_DL_LIBS})
embed_text(unpin_commands resources/known_leaks.toml known_leaks.inc)
embed_text(unpin_commands resources/report/style.css report_style.inc)
embed_python_package(unpin_commands plugin/python/unpin python_package.inc)
embed_python_package(unpin_commands plugin/rewriter/unpin_rewriter rewriter_package.inc)

add_executable(unpin ${core}/commands/cli/main.cpp)
target_link_libraries(unpin PRIVATE unpin_commands)
set_target_properties(unpin PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
