rx_tablegen_pair(TransformOps.td TransformOps op)
rx_layer(PASSES Trace USES Schedule/Tiles Text)

# With assertions, registering an op calls a check that a release of MLIR leaves out.
if(RX_ASSERTIONS)
  set_source_files_properties(TransformOps.cpp PROPERTIES
    COMPILE_DEFINITIONS NDEBUG SKIP_PRECOMPILE_HEADERS ON)
endif()
