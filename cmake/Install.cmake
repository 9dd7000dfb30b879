# The program finds the rest at ../lib/tensorsan, so these folders do not follow GNUInstallDirs.
include(CMakePackageConfigHelpers)

install(TARGETS tensorsan EXPORT tensorsan RUNTIME DESTINATION bin)
install(DIRECTORY "${TENSORSAN_LIB_DIR}" DESTINATION lib USE_SOURCE_PERMISSIONS
  PATTERN __pycache__ EXCLUDE)
install(FILES ${TENSORSAN_ASAN_RUNTIME} ${TENSORSAN_TSAN_RUNTIME} DESTINATION lib/tensorsan)
install(DIRECTORY include/tensorsan DESTINATION include)
install(FILES LICENSE NOTICE DESTINATION share/doc/tensorsan)
# ci/wheel gathers the licences of what NOTICE lists, from the packages that it builds with.
if(TENSORSAN_LICENSES)
  install(DIRECTORY "${TENSORSAN_LICENSES}/" DESTINATION "${SKBUILD_METADATA_DIR}/licenses")
endif()

add_library(tensorsan_library INTERFACE)
set_target_properties(tensorsan_library PROPERTIES EXPORT_NAME library)
# The second folder has dlpack.h, which the header includes.
target_include_directories(tensorsan_library INTERFACE
  $<INSTALL_INTERFACE:include> $<INSTALL_INTERFACE:include/tensorsan/dependencies>)
install(DIRECTORY "${TENSORSAN_VENDOR_DIR}/dlpack" DESTINATION include/tensorsan/dependencies)
install(TARGETS tensorsan_library EXPORT tensorsan)

install(EXPORT tensorsan FILE tensorsanConfig.cmake NAMESPACE tensorsan:: DESTINATION lib/cmake/tensorsan)
write_basic_package_version_file(tensorsanConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/tensorsanConfigVersion.cmake" DESTINATION lib/cmake/tensorsan)
