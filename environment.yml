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
  - pybind11=2.13
  - zlib
  - numpy
  - lit
  - clang-tools=19.1.7
  - patchelf
  - pip
  - pip:
      - filecheck==1.0.6
      - huggingface_hub
      - ml_dtypes
      - mypy==2.5.0
      - onnx==1.24.0
      - onnxruntime==1.32.0
      - pytest
      - ruff==0.17.8
      - safetensors
      - tokenizers
      - wheel
