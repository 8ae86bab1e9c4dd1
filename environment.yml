# The whole toolchain. tools/toolchain.py installs it in the user's cache, keyed by this file's hash.
channels:
  - conda-forge
dependencies:
  # MLIR's Python bindings exist for 19.1.7 on Python 3.12 only.
  - python=3.12
  - mlir=19.1.7
  - mlir-python-bindings=19.1.7
  - llvmdev=19.1.7
  - lld=19.1.7
  - compiler-rt=19
  # The bindings were built by GCC, and trait ids come from the compiler's spelling of type names.
  - gxx_linux-64=13
  - sysroot_linux-64=2.28
  - cmake
  - ninja
  - ccache
  - pybind11=3.0
  - zlib
  - numpy
  - lit
  - clang-tools=19.1.7
  - patchelf
  # PyPI's PyTorch brings gigabytes of CUDA.
  - pytorch-cpu=2.13
  - pip
