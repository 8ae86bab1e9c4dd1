# The compilers and packages of environment.yml, which tools/env names in RX_TOOLCHAIN.
set(CMAKE_C_COMPILER "$ENV{RX_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-gcc")
set(CMAKE_CXX_COMPILER "$ENV{RX_TOOLCHAIN}/bin/x86_64-conda-linux-gnu-g++")
set(CMAKE_CXX_COMPILER_LAUNCHER "$ENV{RX_TOOLCHAIN}/bin/ccache")
set(CMAKE_PREFIX_PATH "$ENV{RX_TOOLCHAIN}")
