# Every target installs the toolchain and builds what it needs.
ENV := tools/env
BUILD := $(or $(RX_BUILD_DIR),build)
# Paths are given relative to the checkout, whose own path may hold spaces.
CXX_SOURCES = $(shell find dialect lib tools -name '*.cpp' -o -name '*.h' -o -name '*.c')

.PHONY: build demo test test-models test-onnx test-vulkan test-aarch64 test-soak test-sanitize test-ray
.PHONY: test-architectures test-clients test-assertions fuzz fuzz-torch lint format tidy bench wheel gpu-kit reference clean

build: $(BUILD)/build.ninja
	$(ENV) ninja -C $(BUILD)

$(BUILD)/build.ninja: environment.yml
	$(ENV) cmake --fresh -S . -B $(BUILD) -G Ninja --toolchain cmake/Toolchain.cmake $(CMAKE_FLAGS)

demo: build
	$(ENV) python examples/demo.py

test: build
	$(ENV) pytest --numprocesses auto --maxprocesses 8 --dist loadfile $(PYTEST_FLAGS)

fuzz: build
	$(ENV) python -m relax_mlir.testing.fuzzing $(FUZZ_FLAGS)

fuzz-torch: build
	$(ENV) python test/python/support/torch_fuzzing.py $(FUZZ_FLAGS)

test-models: build
	$(ENV) pytest test/models/published.py test/models/in_linalg.py $(PYTEST_FLAGS)
	$(ENV) python test/models/costs.py

test-onnx: build
	$(ENV) python test/python/support/onnx_conformance.py docs/onnx-operators.md

test-vulkan: build
	RELAX_VULKAN_SEEDS=100 $(ENV) pytest test/python/runtime/test_vulkan.py test/models/on_vulkan.py $(PYTEST_FLAGS)

test-soak: build
	RELAX_SOAK=1 $(ENV) pytest -s test/python/runtime/test_endurance.py $(PYTEST_FLAGS)

test-sanitize: build
	RELAX_SOAK=1 $(ENV) pytest test/python/runtime/test_sanitizers.py $(PYTEST_FLAGS)

# Only what the lit suite runs is built. `ASSERTIONS=all` builds the rest, and runs every test.
test-assertions: export RX_BUILD_DIR := $(BUILD)/assertions
test-assertions:
ifeq ($(ASSERTIONS),all)
	$(MAKE) test CMAKE_FLAGS="-DRX_ASSERTIONS=ON -DRX_UNITY=ON"
else
	$(MAKE) $(RX_BUILD_DIR)/build.ninja CMAKE_FLAGS="-DRX_ASSERTIONS=ON -DRX_UNITY=ON"
	$(ENV) ninja -C $(RX_BUILD_DIR) relax-opt
	$(ENV) lit -sv test/lit
endif

test-ray: build $(BUILD)/ray/.complete
	PYTHONPATH="$(abspath $(BUILD))/ray" $(ENV) pytest test/models/on_ray.py $(PYTEST_FLAGS)

$(BUILD)/ray/.complete: tools/requirements-ray.txt
	rm -rf $(@D)
	$(ENV) pip install --quiet --target $(@D) --requirement $<
	touch $@

# The older huggingface_hub among those packages lacks the plugin that the toolchain's announces.
test-clients test-aarch64: WITH_CLIENTS = PYTHONPATH="$(abspath $(BUILD))/clients" $(ENV)
test-clients: build $(BUILD)/clients/.complete
	$(WITH_CLIENTS) pytest --disable-plugin-autoload test/models/clients.py $(PYTEST_FLAGS)
	$(WITH_CLIENTS) python test/models/onnx_files.py $(FILES)

test-aarch64: build $(BUILD)/clients/.complete
	$(WITH_CLIENTS) pytest --disable-plugin-autoload -s test/models/on_aarch64.py $(PYTEST_FLAGS)

test-architectures: build $(BUILD)/architectures/.complete
	PYTHONPATH="$(abspath $(BUILD))/architectures" $(ENV) pytest --numprocesses auto test/models/architectures.py $(PYTEST_FLAGS)

$(BUILD)/clients/.complete $(BUILD)/architectures/.complete: $(BUILD)/%/.complete: tools/requirements-%.txt
	rm -rf $(@D)
	$(ENV) pip install --quiet --no-deps --target $(@D) --requirement $<
	touch $@

lint:
	$(ENV) ruff check .
	$(ENV) ruff format --check .
	$(ENV) mypy
	$(ENV) lint-imports --no-cache
	@echo clang-format --dry-run
	@$(ENV) clang-format --dry-run --Werror $(CXX_SOURCES)

format:
	$(ENV) ruff check --fix-only .
	$(ENV) ruff format .
	@$(ENV) clang-format -i $(CXX_SOURCES)

tidy: build
	$(ENV) python tools/tidy.py $(TIDY_FLAGS)

bench: build $(BUILD)/openvino/.complete
	PYTHONPATH="$(abspath $(BUILD))/openvino" $(ENV) python tools/bench $(BENCHMARKS)

# Without its dependencies, of which one reports home.
$(BUILD)/openvino/.complete:
	rm -rf $(@D)
	$(ENV) pip install --quiet --no-deps --target $(@D) openvino
	touch $@

wheel: build
	$(ENV) python tools/assemble_wheel.py dist
	$(ENV) python tools/assemble_runtime.py dist

reference:
	$(ENV) python tools/reference.py $(BUILD)/reference

gpu-kit: build
	$(ENV) python tools/gpu_kit dist/gpu-kit.pyz $(KIT_FLAGS)

clean:
	rm -rf $(BUILD) dist
