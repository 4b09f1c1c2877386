# embed_python_package(TARGET FOLDER NAME): `#include "NAME"` in TARGET is then the modules in FOLDER,
# as rows of {name, text}.
function(embed_python_package target package name)
  set(root ${PROJECT_SOURCE_DIR}/${package})
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${root} ${root}/*.py)
  set(rows "")
  foreach(source IN LISTS sources)
    file(READ ${root}/${source} text)
    string(APPEND rows "{\"${source}\", R\"python(${text})python\"},\n")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${root}/${source})
  endforeach()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${folder}/${name} CONTENT "@rows@" @ONLY)
  target_include_directories(${target} PRIVATE ${folder})
endfunction()

# embed_text(TARGET FILE NAME): `#include "NAME"` in TARGET is then FILE's text, as a string literal.
function(embed_text target file name)
  file(READ ${PROJECT_SOURCE_DIR}/${file} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/generated)
  file(CONFIGURE OUTPUT ${folder}/${name} CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  target_include_directories(${target} PRIVATE ${folder})
endfunction()
