find_package(Qt6 6.2 QUIET COMPONENTS Widgets Svg)
if(NOT Qt6_FOUND)
  message(STATUS "The viewer is left out: install qt6-base-dev and qt6-svg-dev")
  return()
endif()

# One library for each folder. What a folder may use is what it lists here.
function(unpin_gui_library folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(unpin_${folder} STATIC ${sources})
  add_library(unpin::${folder} ALIAS unpin_${folder})
  target_include_directories(unpin_${folder} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_definitions(unpin_${folder} PUBLIC QT_NO_KEYWORDS)
  target_link_libraries(unpin_${folder} PUBLIC ${ARGN})
  # Qt's headers take far longer to compile and to lint than the code that includes them.
  set_target_properties(unpin_${folder} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

unpin_gui_library(layout unpin::formats Qt6::Gui)
unpin_gui_library(models unpin::advice unpin::formats Qt6::Gui)
unpin_gui_library(views unpin::models unpin::layout Qt6::Widgets Qt6::Svg)
unpin_gui_library(app unpin::views)
set_target_properties(unpin_models unpin_views PROPERTIES AUTOMOC ON)
# Widgets spend their time inside Qt, so optimising them only slows the build.
target_compile_options(unpin_views PRIVATE -O1)
target_compile_options(unpin_app PRIVATE -O1)

set(desktop ${PROJECT_SOURCE_DIR}/resources/desktop)
add_executable(unpin-viewer app/main.cpp ${desktop}/icon.qrc)
target_link_libraries(unpin-viewer PRIVATE unpin::app)
target_compile_definitions(unpin-viewer PRIVATE UNPIN_VERSION="${PROJECT_VERSION}")
set_target_properties(unpin-viewer PROPERTIES AUTORCC ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

install(TARGETS unpin-viewer)
install(FILES ${desktop}/unpin-viewer.desktop DESTINATION share/applications)
install(FILES ${desktop}/unpin.svg DESTINATION share/icons/hicolor/scalable/apps)
install(FILES ${desktop}/unpin.xml DESTINATION share/mime/packages)
