# Every target installs the toolchain and builds what it needs.
ENV := tools/env

.PHONY: build clean

build: build/build.ninja
	$(ENV) ninja -C build

build/build.ninja: environment.yml
	$(ENV) cmake --fresh -S . -B build -G Ninja --toolchain cmake/Toolchain.cmake

clean:
	rm -rf build dist
