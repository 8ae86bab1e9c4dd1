# What models for AArch64 are linked against. tools/toolchain.py gives it a prefix of its own.
channels:
  - conda-forge
dependencies:
  - sysroot_linux-aarch64=2.28
