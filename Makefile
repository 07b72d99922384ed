# Short names for CMake, CTest and pytest runs. docs/development.md describes them.

BUILD = build
VECTORS = ../shared/vectors
PYTHON = python3
ORACLE_VENV = .venv-oracle
ONLY_CPU = -DLK_CUDA=OFF -DLK_WEBGPU=OFF -DLK_LLAMA=OFF -DLK_INSTALL=OFF
BENCH_PYTHON = $(or $(wildcard $(ORACLE_VENV)/bin/python),.venv/bin/python)
TRANSLATE = $(BENCH_PYTHON) bench/translate.py --build $(BUILD)
ADAPTERS = PYTHONPATH=$(BUILD)/python $(BENCH_PYTHON) bench/adapters.py --build $(BUILD)

export CMAKE_GENERATOR ?= Ninja
export LK_BUILD = $(abspath $(BUILD))

# These reach scripts/run.sh as they were typed: neither make nor the shell expands them.
override MODEL := $(value MODEL)
override PROMPT := $(value PROMPT)
export MODEL PROMPT

.PHONY: all setup run test ctest check-full check-cuda conformance oracle emulate emulate-cuda arm
.PHONY: check-webgpu lavapipe browser python install-check fuzz tsan surface
.PHONY: bench-scaling bench-adapters
.PHONY: bench-peers bench-peers-cuda bench bench-translate charts lint format clean
.NOTPARALLEL:

all:
	@scripts/setup.sh --check build
	cmake -B $(BUILD) $(CMAKE_FLAGS)
	cmake --build $(BUILD)

setup:
	@scripts/setup.sh build
	@scripts/wgpu.sh

# The Python package, in $(BUILD)/python. The setting stays in CMake's cache.
python: setup .venv/ready
	cmake -B $(BUILD) $(CMAKE_FLAGS) -DLK_PYTHON=ON -DPython_EXECUTABLE=$(CURDIR)/.venv/bin/python
	cmake --build $(BUILD)

run: setup all
	@scripts/run.sh $(BUILD)/logitkit

test: python ctest
	.venv/bin/pytest -m "not oracle and not browser and not install"

ctest: setup all
	ctest --test-dir $(BUILD) --output-on-failure --no-tests=error \
	    --parallel $(shell getconf _NPROCESSORS_ONLN) $(CTEST_FLAGS)

# Make builds only once in a run, so llama.cpp must be there by then, or its adapter is left out.
check-full: export LK_FULL = 1
check-full: bench-peers test conformance oracle emulate emulate-cuda lavapipe browser arm
check-full: install-check tsan

check-cuda: $(if $(filter python,$(or $(STEPS),python)),$(ORACLE_VENV)/ready)
check-cuda: setup $(if $(filter bench,$(or $(STEPS),bench)),bench-peers-cuda) python
	scripts/gpu.sh $(BUILD) $(VECTORS) $(STEPS)

check-webgpu: setup .venv/ready all
	DEVICE=webgpu scripts/gpu.sh $(BUILD) $(VECTORS) $(STEPS)

conformance: setup all
	scripts/conformance.sh $(BUILD) $(VECTORS)

oracle: setup $(ORACLE_VENV)/ready bench-peers python
	$(ORACLE_VENV)/bin/pytest -m oracle

# Emulation is too slow for the full counts. The tests left out call no kernel.
emulate:
	@scripts/setup.sh build emulate
	env -u LK_FULL $(MAKE) ctest conformance BUILD=build-emulate \
	    CMAKE_FLAGS="-DLK_CUDA=OFF -DLK_WEBGPU=OFF -DLK_EMULATE=ON" \
	    CTEST_FLAGS="--exclude-regex 'allocations|guard|schema|text'"

emulate-cuda: setup all
	scripts/emulate_cuda.sh $(BUILD)

lavapipe: setup .venv/ready all
	@scripts/wgpu.sh lavapipe
	scripts/lavapipe.sh $(BUILD) $(VECTORS)

browser: setup .venv/ready all
	@scripts/setup.sh browser
	.venv/bin/pytest -m browser

tsan: setup
	cmake -B build-tsan $(ONLY_CPU) -DLK_SANITIZE=thread
	cmake --build build-tsan --target test_threads test_pool
	ctest --test-dir build-tsan --output-on-failure --no-tests=error --tests-regex '^(threads|pool)$$'

surface: setup all
	$(PYTHON) tests/python/surface.py $(BUILD)

fuzz: setup .venv/ready
	@scripts/setup.sh ci
	cmake -B build-fuzz $(ONLY_CPU) -DCMAKE_C_COMPILER=clang -DLK_FUZZ=ON \
	    -DLK_SANITIZE=address,undefined
	cmake --build build-fuzz --target fuzzers
	.venv/bin/python tests/python/fuzz_seeds.py build-fuzz/corpus
	scripts/fuzz.sh build-fuzz $(TARGETS)

install-check: setup .venv/ready all
	@scripts/setup.sh install
	.venv/bin/pytest -m install

arm: setup all
	@scripts/setup.sh arm
	scripts/arm.sh build-arm $(BUILD) $(VECTORS)

bench-peers: .venv/ready $(ORACLE_VENV)/ready
	@scripts/setup.sh build peers
	PYTHON=.venv/bin/python bench/peers.sh

bench-peers-cuda: setup .venv/ready
	PYTHON=.venv/bin/python bench/peers.sh flashinfer llama ggml-cuda

bench: python
	$(BUILD)/logitkit-bench $(BENCH_FLAGS)
	$(if $(BENCH_FLAGS),,$(TRANSLATE))
	$(if $(BENCH_FLAGS),,$(ADAPTERS))

bench-scaling: setup all
	$(PYTHON) bench/scaling.py --build $(BUILD)

# Pass GPU_JSON=FILE if the GPUs' results come from another machine.
charts:
	$(PYTHON) bench/charts.py docs/charts $(BUILD)/bench.json $(GPU_JSON)

bench-adapters: python
	$(ADAPTERS) $(BENCH_FLAGS)

bench-translate: setup .venv/ready all
	$(TRANSLATE) $(BENCH_FLAGS)

lint: setup .venv-lint/ready
	@scripts/setup.sh lint
	cmake -B $(BUILD) $(CMAKE_FLAGS)
	scripts/lint.sh $(BUILD)

format: .venv-lint/ready
	@scripts/setup.sh lint
	scripts/lint.sh --format

clean:
	rm -rf build build-*/

.venv/ready: requirements/test.txt
.venv-lint/ready: requirements/lint.txt requirements/test.txt
$(ORACLE_VENV)/ready: requirements/oracle.txt requirements/test.txt
.venv-cuda/ready: requirements/cuda.txt
.venv/ready .venv-lint/ready .venv-cuda/ready $(ORACLE_VENV)/ready:
	@PYTHON=$(PYTHON) scripts/setup.sh python
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@
