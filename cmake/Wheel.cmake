# The licences of what is linked into a wheel go with it.
foreach(name abseil CLI11 expected fmt json tomlplusplus utf8proc xxhash zstd)
  # zstd has a choice of two, of which the first is the BSD licence.
  file(GLOB texts LIST_DIRECTORIES false ${${name}_SOURCE}/LICENSE*)
  if(NOT texts)
    set(texts ${${name}_SOURCE}/COPYING)
  endif()
  install(FILES ${texts} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/${name})
endforeach()

# An old system has no libstdc++ for C++20.
option(UNPIN_STATIC_RUNTIME "Link the C++ runtime into the command and the plugin" OFF)
foreach(target unpin unpin_lldb)
  if(UNPIN_STATIC_RUNTIME AND TARGET ${target})
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc)
  endif()
endforeach()
