# rx_tablegen(<input.td> <output> <flags>...) generates <output> beside the input's mirror in the
# build tree. Dependencies are listed outright, since mlir-tblgen's depfiles break on spaces.
file(GLOB RX_DIALECT_DEFINITIONS CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/dialect/*/*.td")
add_custom_target(RelaxGenerated)

function(rx_tablegen input output)
  cmake_path(ABSOLUTE_PATH input)
  cmake_path(RELATIVE_PATH input BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE relative)
  cmake_path(REPLACE_FILENAME relative "${output}")
  set(generated "${PROJECT_BINARY_DIR}/generated/${relative}")
  cmake_path(GET generated PARENT_PATH directory)
  file(MAKE_DIRECTORY "${directory}")
  add_custom_command(
    OUTPUT "${generated}"
    COMMAND "${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen" ${ARGN} --write-if-changed
            -I "${PROJECT_SOURCE_DIR}" -I "${MLIR_INCLUDE_DIRS}" "${input}" -o "${generated}"
    DEPENDS "${input}" ${RX_DIALECT_DEFINITIONS}
    COMMENT "Generating ${relative}"
    VERBATIM)
  string(MAKE_C_IDENTIFIER "${relative}" target)
  add_custom_target(${target} DEPENDS "${generated}")
  add_dependencies(RelaxGenerated ${target})
endfunction()

# Generates <stem>.h.inc and <stem>.cpp.inc with -gen-<kind>-decls and -gen-<kind>-defs.
function(rx_tablegen_pair input stem kind)
  rx_tablegen(${input} ${stem}.h.inc -gen-${kind}-decls ${ARGN})
  rx_tablegen(${input} ${stem}.cpp.inc -gen-${kind}-defs ${ARGN})
endfunction()
