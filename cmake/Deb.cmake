set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT unpin)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "debugger for tensor leaks in Python processes")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "unpin reads a Python process from outside, shows which reference keeps its
tensors alive, and names the edge to cut. It is a command, an LLDB plugin,
a viewer and a Python package.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "graphviz, lldb-19 | lldb (>= 1:16)")
if(TARGET unpin-viewer)
  # Qt loads these as it starts, so dpkg-shlibdeps cannot see them.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS qt6-qpa-plugins)
  string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS ", fonts-dejavu-core")
endif()
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/cmake/deb/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/cmake/deb/Conventions.cmake)
include(CPack)
