# The known leaks are compiled in, as one string.
set(known_leaks_file ${PROJECT_SOURCE_DIR}/resources/known_leaks.toml)
file(READ ${known_leaks_file} known_leaks)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${known_leaks_file})
file(CONFIGURE OUTPUT generated/known_leaks.inc CONTENT "R\"toml(@known_leaks@)toml\"\n" @ONLY)
target_include_directories(unpin_advice PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_include_directories(unpin_advice SYSTEM PRIVATE ${TOML_INCLUDE_DIR})
