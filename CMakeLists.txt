cmake_minimum_required(VERSION 3.25)
project(relax-mlir LANGUAGES C CXX)

option(RX_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RX_ASSERTIONS "Keep the assertions of our code, and of MLIR's and the C++ library's headers" OFF)
option(RX_UNITY "Compile the C++ files of each folder together: faster once, slower after an edit" OFF)

find_package(MLIR 19.1 REQUIRED CONFIG)
include(cmake/TableGen.cmake)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
# Everything that the Python package needs from the build, importable as `_relax_mlir`.
set(RX_PYTHON_DIR "${PROJECT_BINARY_DIR}/python/_relax_mlir")

# The compiler's time is spent in LLVM's libraries, so -O1 costs little and builds much faster.
add_library(RelaxOptions INTERFACE)
target_include_directories(RelaxOptions INTERFACE "${PROJECT_SOURCE_DIR}")
target_include_directories(RelaxOptions SYSTEM INTERFACE
  "${PROJECT_BINARY_DIR}/generated" ${MLIR_INCLUDE_DIRS})
if(RX_ASSERTIONS)
  target_compile_definitions(RelaxOptions INTERFACE _GLIBCXX_ASSERTIONS)
else()
  target_compile_definitions(RelaxOptions INTERFACE NDEBUG)
endif()
target_compile_options(RelaxOptions INTERFACE
  -O1 -Wall -Wextra -Wno-unused-parameter -Wno-maybe-uninitialized -Werror -fvisibility-inlines-hidden)
target_link_options(RelaxOptions INTERFACE -fuse-ld=lld "-B${LLVM_TOOLS_BINARY_DIR}")
if(RX_ASSERTIONS)
  # This is a second build of everything, for tests that take seconds.
  target_compile_options(RelaxOptions INTERFACE -O0)
endif()
if(RX_SANITIZE)
  target_compile_options(RelaxOptions INTERFACE -g -fsanitize=address,undefined -fno-sanitize=vptr)
  target_link_options(RelaxOptions INTERFACE -fsanitize=address,undefined)
endif()

# All the layers, compiled once and linked twice: into a library for the tools against libMLIR, and
# into the Python extension against the copy of MLIR that the bindings hold.
add_library(RelaxCore INTERFACE)
target_link_libraries(RelaxCore INTERFACE RelaxOptions pthread)
include(cmake/Layers.cmake)

add_library(RelaxMLIR SHARED)
target_link_libraries(RelaxMLIR PRIVATE RelaxCore PUBLIC MLIR LLVM)

add_subdirectory(dialect)
add_subdirectory(lib)
add_subdirectory(tools/relax-opt)
add_subdirectory(tools/relax-lsp-server)
include(cmake/Package.cmake)
configure_file(tools/relax "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/relax" COPYONLY)

# PyTorch finds the back end by its entry point, in a checkout as in the wheel.
set(RX_DIST_INFO "${PROJECT_BINARY_DIR}/python/relax_mlir_checkout-0.dist-info")
file(STRINGS pyproject.toml RX_TORCH_BACKEND REGEX "frontend.torch.backend:")
string(REPLACE "\"" "" RX_TORCH_BACKEND "${RX_TORCH_BACKEND}")
file(WRITE "${RX_DIST_INFO}/entry_points.txt" "[torch_dynamo_backends]\n${RX_TORCH_BACKEND}\n")
file(WRITE "${RX_DIST_INFO}/METADATA" "Metadata-Version: 2.1\nName: relax-mlir-checkout\nVersion: 0\n")
