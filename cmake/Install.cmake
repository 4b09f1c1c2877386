# A wheel, `cmake --install` and the .deb each fill a prefix, laid out as the build folder is.
set(share ${PROJECT_BINARY_DIR}/share)

# write_with_unpin(FILE ARGUMENTS...): the command describes itself, so the text cannot go stale.
function(write_with_unpin file)
  cmake_path(GET file PARENT_PATH folder)
  add_custom_command(OUTPUT ${share}/${file}
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${share}/${folder}
                     COMMAND unpin ${ARGN} > ${share}/${file}
                     DEPENDS unpin VERBATIM)
  target_sources(unpin_share PRIVATE ${share}/${file})
  install(FILES ${share}/${file} DESTINATION share/${folder})
endfunction()

add_custom_target(unpin_share ALL)
write_with_unpin(man/man1/unpin.1 manual)
write_with_unpin(bash-completion/completions/unpin completion bash)
write_with_unpin(zsh/site-functions/_unpin completion zsh)
write_with_unpin(fish/vendor_completions.d/unpin.fish completion fish)

file(MAKE_DIRECTORY ${share}/unpin)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/resources/vscode ${share}/unpin/vscode SYMBOLIC)
install(DIRECTORY resources/vscode DESTINATION share/unpin)

# `pip install --target` drops a wheel's lib/, and in a conda environment that is conda's own.
if(SKBUILD)
  set(programs ${SKBUILD_SCRIPTS_DIR})
  set(libraries libexec/unpin)
else()
  set(programs bin)
  set(libraries lib)
endif()
install(TARGETS unpin RUNTIME DESTINATION ${programs})
foreach(module unpin_lldb unpin_cupti unpin_sampler unpin_sampler_new)
  if(TARGET ${module})
    install(TARGETS ${module} LIBRARY DESTINATION ${libraries})
  endif()
endforeach()

if(SKBUILD)
  include(cmake/Wheel.cmake)
  return()
endif()

# The metadata is how pytest finds its plugin.
set(packages lib/python3/dist-packages)
set(metadata ${PROJECT_BINARY_DIR}/unpin-${PROJECT_VERSION}.dist-info)
file(CONFIGURE OUTPUT ${metadata}/METADATA
     CONTENT "Metadata-Version: 2.1\nName: unpin\nVersion: ${PROJECT_VERSION}\n")
file(CONFIGURE OUTPUT ${metadata}/entry_points.txt
     CONTENT "[pytest11]\nunpin.pytest_plugin = unpin.pytest_plugin\n")
install(DIRECTORY plugin/python/unpin ${metadata} DESTINATION ${packages} PATTERN __pycache__ EXCLUDE)
install(DIRECTORY docs DESTINATION share/doc/unpin)
install(FILES README.md CHANGELOG.md DESTINATION share/doc/unpin)

include(cmake/Deb.cmake)
