# The HTML report carries its style sheet inside it. The sheet is compiled in as a string literal.
set(style_sheet ${PROJECT_SOURCE_DIR}/resources/report/style.css)
file(READ ${style_sheet} style)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${style_sheet})
file(CONFIGURE OUTPUT generated/report_style.inc CONTENT "R\"css(@style@)css\"\n" @ONLY)
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/html_report.cpp
                            PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/generated)
