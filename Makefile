# Wraps the CMake presets. Each target first installs the Debian packages that it lacks.

PREFIX ?= /usr/local
DEVICE ?= cpu
FUZZ_SECONDS ?= 600
JOBS ?= $(shell nproc)
WHEEL_PYTHON ?= python3
FUSEWRIGHT = build/bin/fusewright
PYTHON = PYTHONPATH=build/python build/venv/bin/python -B

.PHONY: build build-all build-address build-thread demo test test-long sanitize sanitize-threads fuzz bench bench-peers \
        bench-budget lint format install package wheel clean
.NOTPARALLEL:

build:
	@scripts/setup.sh build
	cmake --preset default --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build --preset default -j $(JOBS)

build-all:
	@scripts/setup.sh build test python
	cmake --preset full --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build --preset full -j $(JOBS)

demo: build
	@scripts/demo.sh $(FUSEWRIGHT)

test: build-all
	@scripts/setup.sh pytorch budget
	ctest --preset quick -j $(JOBS)

test-long: build-all
	@scripts/setup.sh lint pytorch oldest-pytorch budget models peers systems
	build/venv/bin/python scripts/lint.py --jobs $(JOBS) --each-file
	ctest --preset long

build-address build-thread: build-%:
	@scripts/setup.sh build test sanitize
	cmake --preset $* --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build build-$* -j $(JOBS) --target sanitized_tests

sanitize: build-address
	@scripts/setup.sh pytorch
	ctest --test-dir build-address --output-on-failure --no-tests=error -j $(JOBS) -L sanitized

sanitize-threads: build-thread
	OMP_TOOL_LIBRARIES=$$(llvm-config-19 --libdir)/libarcher.so TSAN_OPTIONS=ignore_noninstrumented_modules=1 \
	  build-thread/bin/test_embedding --gtest_filter='EightThreads.*'

fuzz: build-address
	@scripts/setup.sh pytorch
	FUZZ_SECONDS=$(FUZZ_SECONDS) ctest --test-dir build-address --output-on-failure -j $(JOBS) -R '^fuzz_'

bench: build-all
	build/bin/fusewright_bench --benchmark_counters_tabular=true --device=$(DEVICE)
ifeq ($(DEVICE),cpu)
	@scripts/setup.sh pytorch
	build/bin/fusewright_calls
	$(PYTHON) bench/call_overhead.py
	$(PYTHON) bench/torch_layers.py
	$(PYTHON) bench/models.py build/bin/fusewright_models
	@scripts/setup.sh models
	$(PYTHON) bench/onnx_models.py
	$(PYTHON) bench/exports.py
	$(PYTHON) bench/torch_start.py
endif

bench-peers: build-all
	@scripts/setup.sh pytorch peers
	PYTHONPATH=build/python:bench build/venv/bin/python -B -m peers --device=$(DEVICE) $(PEERS_FLAGS)

bench-budget: build-all
	@scripts/setup.sh budget
	PYTHONPATH=build/python:bench build/venv/bin/python -B -m budget $(BUDGET_FLAGS)

lint: build-all
	@scripts/setup.sh lint pytorch
	build/venv/bin/python scripts/lint.py --jobs $(JOBS)

format:
	@scripts/setup.sh lint
	build/venv/bin/python scripts/lint.py --format

install: build
	cmake --install build --prefix "$(PREFIX)"

package: build
	@scripts/setup.sh package bundle
	cpack --config build/CPackConfig.cmake
	cmake --preset bundled --log-level=WARNING $(CMAKE_FLAGS)
	cmake --build --preset bundled -j $(JOBS)
	build/venv/bin/python scripts/bundle.py archive

wheel:
	@scripts/setup.sh build python bundle
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) CMAKE_ARGS="$(CMAKE_FLAGS)" \
	  build/venv/bin/python scripts/bundle.py wheel --python $(WHEEL_PYTHON)

clean:
	rm -rf build build-*/ dist
