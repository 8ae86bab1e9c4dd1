# What the Vulkan back end is built and tested with. tools/toolchain.py gives it a prefix of its own.
channels:
  - conda-forge
dependencies:
  - vulkan-headers
  - libvulkan-loader
  - mesa-lavapipe
  - vulkan-validation-layers
  - spirv-tools
