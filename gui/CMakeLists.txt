find_package(Qt6 6.2 QUIET COMPONENTS Widgets Svg)
if(NOT Qt6_FOUND)
  message(STATUS "The viewer is left out: install qt6-base-dev and qt6-svg-dev")
  return()
endif()

add_compile_definitions(QT_NO_KEYWORDS)
layer(layout USES report LINKS Qt6::Gui)
layer(models USES report LINKS Qt6::Gui)
layer(views USES models layout LINKS Qt6::Widgets Qt6::Svg)
layer(app USES views)
target_compile_definitions(unpin_app INTERFACE QT_NO_KEYWORDS)
set_target_properties(unpin_models unpin_views PROPERTIES AUTOMOC ON)
# Widgets spend their time inside Qt, so optimising them only slows the build.
target_compile_options(unpin_views PRIVATE -O1)
target_compile_options(unpin_app PRIVATE -O1)

set(desktop ${PROJECT_SOURCE_DIR}/resources/desktop)
add_executable(unpin-viewer app/main.cpp ${desktop}/icon.qrc)
target_link_libraries(unpin-viewer PRIVATE unpin_app)
target_compile_definitions(unpin-viewer PRIVATE UNPIN_VERSION="${PROJECT_VERSION}")
set_target_properties(unpin-viewer PROPERTIES AUTORCC ON RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

check_layers(unpin-viewer)

install(TARGETS unpin-viewer)
install(FILES ${desktop}/unpin-viewer.desktop DESTINATION share/applications)
install(FILES ${desktop}/unpin.svg DESTINATION share/icons/hicolor/scalable/apps)
install(FILES ${desktop}/unpin.xml DESTINATION share/mime/packages)
