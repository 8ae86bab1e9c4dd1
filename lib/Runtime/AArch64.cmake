# The same runtime for AArch64, and stand-ins for the libraries that a model is linked against there.
set(sysroot "${LLVM_INSTALL_PREFIX}/aarch64/aarch64-conda-linux-gnu/sysroot")
set(work "${CMAKE_CURRENT_BINARY_DIR}/aarch64")
file(MAKE_DIRECTORY "${work}" "${RX_PYTHON_DIR}/aarch64")

get_target_property(sources relax_runtime SOURCES)
list(TRANSFORM sources PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
file(GLOB_RECURSE headers CONFIGURE_DEPENDS *.h)
set(objects)
foreach(source IN LISTS sources)
  cmake_path(GET source STEM name)
  list(APPEND objects "${work}/${name}.o")
  # Atomics in place, since the compiler's own library is not at hand for that processor.
  add_custom_command(
    OUTPUT "${work}/${name}.o"
    COMMAND "${LLVM_TOOLS_BINARY_DIR}/clang" --no-default-config --target=aarch64-linux-gnu
            "--sysroot=${sysroot}" -isystem "${RX_VULKAN_INCLUDE}" -D_GNU_SOURCE -std=gnu11 -O2 -fPIC
            -fvisibility=hidden -mno-outline-atomics -c "${source}" -o "${work}/${name}.o"
    DEPENDS "${source}" ${headers}
    COMMENT "Building ${name}.o for AArch64"
    VERBATIM)
endforeach()
set(archive "${RX_PYTHON_DIR}/aarch64/librelax_runtime.a")
add_custom_command(
  OUTPUT "${archive}"
  COMMAND "${CMAKE_COMMAND}" -E rm -f "${archive}"
  COMMAND "${LLVM_TOOLS_BINARY_DIR}/llvm-ar" qcs "${archive}" ${objects}
  DEPENDS ${objects}
  VERBATIM)

# A stand-in has only the names of the symbols. They are packed, since tools that go through a
# wheel's libraries would stumble over those of another processor.
set(libraries libm.so.6 libpthread.so.0 libdl.so.2 libc.so.6)
set(commands)
foreach(library IN LISTS libraries)
  list(APPEND commands COMMAND "${LLVM_TOOLS_BINARY_DIR}/llvm-ifs" --strip-undefined --strip-needed
       "--output-elf=${library}" "${sysroot}/lib64/${library}")
endforeach()
set(stubs "${RX_PYTHON_DIR}/aarch64/libraries.tar")
add_custom_command(
  OUTPUT "${stubs}" ${commands}
  COMMAND "${CMAKE_COMMAND}" -E tar cf "${stubs}" ${libraries}
  WORKING_DIRECTORY "${work}"
  VERBATIM)
add_custom_target(relax_runtime_aarch64 ALL DEPENDS "${archive}" "${stubs}")
