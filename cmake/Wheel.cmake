# A wheel needs only glibc and libstdc++, so it carries the other libraries. They are not linked
# statically: Debian has no archive of fmt, and Abseil's cannot go into a shared object.
set(carriers unpin)
set_target_properties(unpin PROPERTIES INSTALL_RPATH "$ORIGIN/../${libraries}")
if(TARGET unpin_lldb)
  list(APPEND carriers unpin_lldb)
  set_target_properties(unpin_lldb PROPERTIES INSTALL_RPATH "$ORIGIN")
endif()
# An RPATH, unlike a RUNPATH, serves those libraries' own needs, and wins over LD_LIBRARY_PATH.
foreach(carrier IN LISTS carriers)
  target_link_options(${carrier} PRIVATE LINKER:--disable-new-dtags)
endforeach()

# The plugin links what the command does. A wheel cannot hold a symbolic link.
install(CODE "set(folder \"\${CMAKE_INSTALL_PREFIX}/${libraries}\")")
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES "$<TARGET_FILE:unpin>" RESOLVED_DEPENDENCIES_VAR needed
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+])[.]so")
  file(MAKE_DIRECTORY "${folder}")
  foreach(library IN LISTS needed)
    cmake_path(GET library FILENAME soname)
    file(COPY_FILE "${library}" "${folder}/${soname}")
  endforeach()
]])
