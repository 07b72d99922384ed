# Short names for CMake, CTest and pytest runs. docs/development.md describes them.

BUILD = build
VECTORS = build-vectors
PYTHON = python3
ORACLE_VENV = .venv-oracle
NO_GPU = -DLK_CUDA=OFF -DLK_WEBGPU=OFF
ONLY_CPU = $(NO_GPU) -DLK_LLAMA=OFF -DLK_INSTALL=OFF
BENCH_PYTHON = $(or $(wildcard $(ORACLE_VENV)/bin/python),.venv/bin/python)
TRANSLATE = $(BENCH_PYTHON) bench/translate.py --build $(BUILD)
ADAPTERS = PYTHONPATH=$(BUILD)/python $(BENCH_PYTHON) bench/adapters.py --build $(BUILD)

export CMAKE_GENERATOR ?= Ninja
export LK_BUILD = $(abspath $(BUILD))

# These reach scripts/run.sh as they were typed: neither make nor the shell expands them.
override MODEL := $(value MODEL)
override PROMPT := $(value PROMPT)
export MODEL PROMPT

.PHONY: all configure setup run test ctest check check-full check-cuda conformance oracle
.PHONY: vectors verify-vectors emulate emulate-cuda arm clang no-runtime sanitize
.PHONY: check-webgpu lavapipe browser python install-check fuzz tsan surface
.PHONY: bench-scaling bench-adapters bench-drafts bench-extraction bench-schemas bench-server soak
.PHONY: bench-samplers
.PHONY: bench-peers bench-peers-cuda bench bench-translate charts lint format clean
.NOTPARALLEL:

all: configure
	cmake --build $(BUILD)

configure:
	@scripts/setup.sh --check build
	cmake -B $(BUILD) $(CMAKE_FLAGS)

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

# Most checks use one core for much of their time, so two run at once. The first two rounds make all
# that they share, and --assume-old then keeps them from making it again under each other's feet.
# The oracle's threads wait for each other, so it has priority, and those of OpenMP do not spin.
CHECKS = test lint lavapipe emulate-cuda sanitize arm install-check browser \
         $(if $(LK_FULL),verify-vectors emulate clang) tsan no-runtime conformance
IN_PAIRS = scripts/steps.sh $(BUILD)/logs
MAKE_CHECK = $(MAKE) $(addprefix --assume-old=,configure all python bench-peers)

check: export OMP_WAIT_POLICY = passive
check:
	@scripts/setup.sh build python lint emulate arm peers vectors browser install ci
	@scripts/wgpu.sh lavapipe
	@$(IN_PAIRS) "$(MAKE) $(ORACLE_VENV)/ready" "$(MAKE) python"
	@$(IN_PAIRS) "$(MAKE) $(VECTORS)" "$(MAKE) bench-peers all"
	@+$(IN_PAIRS) "$(MAKE_CHECK) oracle" \
	    $(foreach check,$(CHECKS),"nice -n 5 $(MAKE_CHECK) $(check)")

check-full: export LK_FULL = 1
check-full: check

check-cuda: $(if $(filter python,$(or $(STEPS),python)),$(ORACLE_VENV)/ready)
check-cuda: $(if $(filter conformance,$(or $(STEPS),conformance)),$(VECTORS))
check-cuda: setup $(if $(filter bench,$(or $(STEPS),bench)),bench-peers-cuda) python
	scripts/gpu.sh $(BUILD) $(VECTORS) $(STEPS)

check-webgpu: $(if $(filter conformance,$(or $(STEPS),conformance)),$(VECTORS))
check-webgpu: setup .venv/ready all
	DEVICE=webgpu scripts/gpu.sh $(BUILD) $(VECTORS) $(STEPS)

vectors: build-vectors

build-vectors: $(wildcard tests/vectors/*.py tests/vectors/*.cpp) requirements/oracle.txt
	@scripts/setup.sh vectors
	@$(MAKE) --silent $(ORACLE_VENV)/ready
	rm -rf $@ $@.part
	$(ORACLE_VENV)/bin/python tests/vectors/generate.py $@.part
	mv $@.part $@

verify-vectors: .venv/ready $(VECTORS)
	.venv/bin/python tests/vectors/verify.py $(VECTORS)

conformance: setup all $(VECTORS)
	scripts/conformance.sh $(BUILD) $(VECTORS)

oracle: setup $(ORACLE_VENV)/ready bench-peers python
	$(ORACLE_VENV)/bin/pytest -m oracle

# Emulation is too slow for the full counts. The tests left out check no kernel.
emulate:
	@scripts/setup.sh build emulate
	env -u LK_FULL $(MAKE) ctest conformance BUILD=build-emulate \
	    CMAKE_FLAGS="$(NO_GPU) -DLK_EMULATE=ON" \
	    CTEST_FLAGS="--exclude-regex 'allocations|engine_memory|mixes|guard|schema|text'"

emulate-cuda: setup all
	scripts/emulate_cuda.sh $(BUILD)

lavapipe: setup .venv/ready all $(if $(LK_FULL),$(VECTORS))
	@scripts/wgpu.sh lavapipe
	scripts/lavapipe.sh $(BUILD) $(VECTORS)

browser: setup .venv/ready all
	@scripts/setup.sh browser
	.venv/bin/pytest -m browser

clang:
	@scripts/setup.sh ci
	env -u LK_FULL $(MAKE) ctest BUILD=build-clang \
	    CMAKE_FLAGS="$(NO_GPU) -DLK_WERROR=ON -DCMAKE_C_COMPILER=clang -DBUILD_SHARED_LIBS=ON"

no-runtime: setup
	$(MAKE) BUILD=build-core \
	    CMAKE_FLAGS="$(NO_GPU) -DLK_WERROR=ON -DLK_RUNTIME=OFF -DCMAKE_C_FLAGS=-DLK_ROLLED"

sanitize:
	env -u LK_FULL $(MAKE) test conformance BUILD=build-sanitize \
	    CMAKE_FLAGS="$(NO_GPU) -DLK_SANITIZE=address,undefined"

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

arm: setup all $(VECTORS)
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

# TORCH_PYTHON needs PyTorch for CUDA, Triton and apache-tvm-ffi.
bench-samplers: python
	PYTHON=.venv/bin/python bench/peers.sh cake vllm
	PYTHONPATH=$(BUILD)/python $(or $(TORCH_PYTHON),python3) bench/cuda/samplers.py --json $(BUILD)/samplers.json

bench-scaling: setup all
	$(PYTHON) bench/scaling.py --build $(BUILD)

# Pass GPU_JSON=FILE if the GPUs' results come from another machine.
charts:
	$(PYTHON) bench/charts.py docs/charts $(BUILD)/bench.json $(GPU_JSON)

bench-adapters: python
	$(ADAPTERS) $(BENCH_FLAGS)

bench-drafts: setup .venv/ready all
	$(BENCH_PYTHON) bench/drafts.py --build $(BUILD) --workloads "$(WORKLOADS)" $(BENCH_FLAGS)

bench-extraction: python
	PYTHONPATH=$(BUILD)/python $(BENCH_PYTHON) bench/extraction.py --build $(BUILD) $(BENCH_FLAGS)

bench-schemas: python
	$(BENCH_PYTHON) bench/schemas.py --build $(BUILD) $(BENCH_FLAGS)

bench-server: setup .venv/ready all
	$(BENCH_PYTHON) bench/server.py --build $(BUILD) $(BENCH_FLAGS)

soak: setup .venv/ready all
	.venv/bin/python bench/soak.py --build $(BUILD) $(BENCH_FLAGS)

bench-translate: setup .venv/ready all
	$(TRANSLATE) $(BENCH_FLAGS)

lint: setup .venv-lint/ready configure
	@scripts/setup.sh lint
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
