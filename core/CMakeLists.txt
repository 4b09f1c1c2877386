layer(base LINKS PkgConfig::utf8proc ${CMAKE_DL_LIBS})
layer(snapshot USES base LINKS nlohmann_json::nlohmann_json PkgConfig::xxhash PkgConfig::zstd)

# Capture is the only half that sees a target.
layer(capture/arch USES base)
layer(capture/target USES capture/arch)
layer(capture/dump USES capture/target)
layer(capture/cpp USES capture/target)
layer(capture/malloc USES capture/target snapshot)
layer(capture/python USES capture/malloc snapshot)
layer(capture/gpu USES capture/cpp capture/malloc snapshot LINKS ${CMAKE_DL_LIBS})
layer(capture/runtimes USES capture/python capture/gpu)
layer(capture/native_search USES capture/runtimes)
layer(capture/sampler USES capture/python capture/cpp)
layer(capture/host USES capture/native_search capture/sampler)
layer(capture/timeline USES capture/runtimes capture/sampler)
layer(capture FLAT USES capture/timeline capture/host capture/gpu capture/dump)

# Analysis sees only Snapshots.
layer(analysis/retention USES snapshot)
layer(analysis/diagnosis USES analysis/retention LINKS PkgConfig::xxhash)
layer(analysis/review USES analysis/diagnosis)
layer(analysis/fixes USES analysis/diagnosis)
layer(analysis FLAT USES analysis/fixes analysis/review)
layer(analysis/queries USES analysis)
layer(analysis/gpu USES analysis/diagnosis)
layer(analysis/growth USES analysis analysis/gpu)
layer(analysis/ranks USES analysis/growth)
layer(analysis/host USES analysis/growth)
layer(analysis/peak USES analysis/gpu)

layer(patch USES analysis analysis/peak)
layer(report USES patch analysis/host analysis/ranks analysis/queries)
layer(launch USES snapshot)
layer(commands USES capture report launch LINKS CLI11::CLI11 absl::time ${CMAKE_DL_LIBS})

embed_text(unpin_analysis_review resources/known_leaks.toml known_leaks.inc)
target_include_directories(unpin_analysis_review SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
embed_text(unpin_report resources/report/style.css report_style.inc)
embed_python_package(unpin_launch plugin/python/unpin python_package.inc)
embed_python_package(unpin_patch plugin/rewriter/unpin_rewriter rewriter_package.inc)
target_compile_definitions(unpin_commands PRIVATE UNPIN_VERSION="${PROJECT_VERSION}")

# These spend their time waiting or on a few lines of text, so optimising more only slows the build.
foreach(name analysis_fixes analysis_peak analysis_review analysis_ranks patch report launch commands)
  target_compile_options(unpin_${name} PRIVATE -O1)
endforeach()
# Tracing each comparison helps the fuzzers with file formats, but starves the one for heaps.
if(UNPIN_FUZZERS)
  foreach(name capture_target capture_python capture_runtimes capture_malloc capture_native_search
               analysis_retention analysis_diagnosis)
    target_compile_options(unpin_${name} PRIVATE -fno-sanitize-coverage=trace-cmp)
  endforeach()
endif()

add_executable(unpin commands/cli/main.cpp)
target_link_libraries(unpin PRIVATE unpin_commands)
set_target_properties(unpin PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
check_layers(unpin)
