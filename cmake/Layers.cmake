# Most of a file's time goes into instantiating MLIR's templates, which files that are compiled
# together share.
function(rx_compile_by_folder target)
  if(NOT RX_UNITY)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes a file that is included for a header, where a private type would be a mistake.
  target_compile_options(${target} PRIVATE -Wno-subobject-linkage)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# rx_layer([PASSES <group>] [USES <layer>...]) makes a library of the C++ files in this folder and
# below. A layer is named by its path under lib/. It may use only layers that exist already, which
# rules out cycles, and the build fails if it includes a header of one that it does not reach.
add_library(RelaxPrecompiled OBJECT "${PROJECT_SOURCE_DIR}/lib/Precompiled.cpp")
target_link_libraries(RelaxPrecompiled PRIVATE RelaxOptions)
target_precompile_headers(RelaxPrecompiled PRIVATE "${PROJECT_SOURCE_DIR}/lib/Precompiled.h")
add_dependencies(RelaxPrecompiled RelaxGenerated)

function(rx_layer)
  cmake_parse_arguments(PARSE_ARGV 0 ARG "" PASSES USES)
  file(RELATIVE_PATH layer "${PROJECT_SOURCE_DIR}/lib" "${CMAKE_CURRENT_SOURCE_DIR}")
  string(REPLACE "/" "" target "Relax${layer}")
  if(ARG_PASSES)
    rx_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name ${ARG_PASSES})
  endif()

  set(reached ${layer})
  foreach(used IN LISTS ARG_USES)
    get_property(indirect GLOBAL PROPERTY RX_REACHED_FROM_${used})
    if(NOT indirect)
      message(FATAL_ERROR "lib/${layer} cannot use lib/${used}, which lib/CMakeLists.txt puts after it")
    endif()
    list(APPEND reached ${indirect})
  endforeach()
  list(REMOVE_DUPLICATES reached)
  set_property(GLOBAL PROPERTY RX_REACHED_FROM_${layer} ${reached})

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.h)
  add_custom_command(
    OUTPUT includes.checked
    COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}" "-DREACHED=${reached}"
            -P "${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake"
    COMMAND "${CMAKE_COMMAND}" -E touch includes.checked
    DEPENDS ${sources} "${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake"
    COMMENT "Checking what lib/${layer} includes"
    VERBATIM)
  add_custom_target(${target}Includes DEPENDS includes.checked)

  add_library(${target} OBJECT ${sources})
  target_link_libraries(${target} PRIVATE RelaxOptions)
  target_precompile_headers(${target} REUSE_FROM RelaxPrecompiled)
  rx_compile_by_folder(${target})
  add_dependencies(${target} RelaxGenerated)
  add_dependencies(RelaxCore ${target} ${target}Includes)
  target_sources(RelaxCore INTERFACE $<TARGET_OBJECTS:${target}>)
endfunction()
