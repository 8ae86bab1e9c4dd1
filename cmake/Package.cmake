# What `cmake --install` gives to another C++ project, which finds it as RelaxMLIR.
include(CMakePackageConfigHelpers)

set(RX_INCLUDE_DESTINATION include/relax-mlir)
set(RX_PACKAGE_DESTINATION lib/cmake/RelaxMLIR)

add_library(RelaxHeaders INTERFACE)
target_compile_features(RelaxHeaders INTERFACE cxx_std_17)
target_compile_definitions(RelaxHeaders INTERFACE NDEBUG)
target_include_directories(RelaxHeaders SYSTEM INTERFACE
  "$<INSTALL_INTERFACE:${RX_INCLUDE_DESTINATION}>" "$<INSTALL_INTERFACE:${MLIR_INCLUDE_DIRS}>")
set_target_properties(RelaxHeaders PROPERTIES EXPORT_NAME Headers)
target_link_libraries(RelaxMLIR INTERFACE RelaxHeaders)

set_target_properties(RelaxMLIR relax-opt relax-lsp-server PROPERTIES
  INSTALL_RPATH "$ORIGIN/../lib;${LLVM_LIBRARY_DIR}")
install(TARGETS RelaxHeaders RelaxMLIR relax-opt relax-lsp-server EXPORT RelaxMLIRTargets
  LIBRARY DESTINATION lib)
install(DIRECTORY dialect "${PROJECT_BINARY_DIR}/generated/dialect"
  DESTINATION ${RX_INCLUDE_DESTINATION}
  FILES_MATCHING PATTERN "*.h" PATTERN "*.td" PATTERN "*.h.inc")
install(FILES lib/Pipelines/Driver.h lib/Pipelines/Registration.h
  DESTINATION ${RX_INCLUDE_DESTINATION}/lib/Pipelines)

install(EXPORT RelaxMLIRTargets NAMESPACE RelaxMLIR:: DESTINATION ${RX_PACKAGE_DESTINATION})
file(STRINGS pyproject.toml RX_VERSION REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" RX_VERSION "${RX_VERSION}")
write_basic_package_version_file(RelaxMLIRConfigVersion.cmake
  VERSION ${RX_VERSION} COMPATIBILITY SameMinorVersion)
configure_file(cmake/RelaxMLIRConfig.cmake.in RelaxMLIRConfig.cmake @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/RelaxMLIRConfig.cmake"
  "${PROJECT_BINARY_DIR}/RelaxMLIRConfigVersion.cmake" DESTINATION ${RX_PACKAGE_DESTINATION})
