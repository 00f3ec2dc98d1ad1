include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tare)
install(TARGETS tare EXPORT tare-targets)
set_target_properties(tare_cli PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS tare_cli)
install(EXPORT tare-targets NAMESPACE tare:: DESTINATION ${package_dir})
foreach(folder IN ITEMS . ${TARE_MODULES})
  install(DIRECTORY ${folder}/include/ TYPE INCLUDE)
endforeach()

configure_file(cmake/tare-config.cmake.in tare-config.cmake @ONLY)
write_basic_package_version_file(tare-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/tare-config.cmake ${PROJECT_BINARY_DIR}/tare-config-version.cmake
  DESTINATION ${package_dir})
