# A project of its own, on an installed relax-mlir. docs/cpp.md has the commands.
cmake_minimum_required(VERSION 3.25)
project(relax-plugin-example LANGUAGES CXX)

find_package(RelaxMLIR 0.1 REQUIRED CONFIG)

add_library(fuse-silu MODULE FuseSilu.cpp)
target_link_libraries(fuse-silu PRIVATE RelaxMLIR::Headers)

add_executable(list-kernels ListKernels.cpp)
target_link_libraries(list-kernels PRIVATE RelaxMLIR::RelaxMLIR)
