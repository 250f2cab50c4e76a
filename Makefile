# Shortcuts for CMake's presets. Each installs the Debian packages that it lacks.
.PHONY: all test test-models test-install test-sanitize test-threads test-aarch64 bench demo docs
.PHONY: narrow-peers bench-files bench-quantized bench-fine-tuning
.PHONY: test-exports test-layers test-applications product install deb dependencies clean
.NOTPARALLEL:

# The compiler cache then serves every checkout, wherever it is.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

# Warnings are errors under CI's compiler only: a new one's warnings must not stop a user.
STRICT := $$([ "$$($${CXX:-c++} -dumpversion)" = 12 ] && echo ON || echo OFF)
CONFIGURE := cmake -DCMAKE_COMPILE_WARNING_AS_ERROR=$(STRICT) --preset
BUILD := cmake --build --preset release --parallel $(shell nproc)

all: build/build.ninja
	$(BUILD)

test: all
	ctest --test-dir build --verbose --no-tests=error

# Exports models from TensorFlow, which it installs outside the checkout, and compares results.
test-models: test-exports test-layers test-applications

# On Intel's processors TensorFlow would take oneDNN's kernels, which get some einsums wrong.
test-exports test-layers test-applications: export TF_ENABLE_ONEDNN_OPTS := 0

test-exports: python
	$(WITH_PACKAGE) tests/models/export_models.py build/models $(MODELS)
	$(WITH_PACKAGE) tests/models/check_models.py build/models $(MODELS)

# The same through Keras's and LiteRT's files. OPTIONS=--help says more.
test-layers: python
	$(WITH_PACKAGE) tests/models/check_files.py layers $(OPTIONS)

test-applications: python
	$(WITH_PACKAGE) tests/models/check_files.py applications --formats keras h5 tflite $(OPTIONS)

# Compares Rillet with its peers, which it installs outside the checkout. OPTIONS=--help says more.
BENCH := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rillet/bench/driver
bench: build/build.ninja
	@tools/install_packages.sh python3-venv
	@[ -x $(BENCH)/bin/pip ] || python3 -m venv $(BENCH)
	$(BENCH)/bin/pip install --quiet -r bench/requirements/driver.txt
	$(BUILD) --target bench_worker
	$(BENCH)/bin/python bench/benchmark.py $(OPTIONS)

narrow-peers: python
	$(TEST_TOOLS)/bin/pip install --quiet uv
	$(TEST_TOOLS)/bin/uv pip install --quiet --python $(TEST_TOOLS) -r .ci/requirements.txt \
	  -r bench/requirements/narrow.txt --excludes bench/requirements/excluded.txt

bench-quantized: narrow-peers
	$(WITH_PACKAGE) bench/quantized.py $(OPTIONS)

bench-files: narrow-peers
	$(WITH_PACKAGE) bench/files.py $(OPTIONS)

bench-fine-tuning: narrow-peers all
	$(WITH_PACKAGE) bench/fine_tuning.py build/fine-tuning $(OPTIONS)

# Installs the last commit in each way, and runs a model and a training step with each.
test-install:
	tests/install/check_installs.sh $(WAYS)

test-sanitize: build-sanitize/build.ninja
	cmake --build --preset sanitize --parallel $(shell nproc)
	ctest --preset sanitize

test-threads: dependencies
	@tools/install_packages.sh clang-19 libclang-rt-19-dev llvm-19
	cmake --preset threads
	cmake --build --preset threads --parallel $(shell nproc)
	build-threads/bin/thread_tests

# Cross-compiles the kernels and their tests, and runs them under an emulator.
test-aarch64: dependencies | build-aarch64/libraries
	@tools/install_packages.sh g++-aarch64-linux-gnu qemu-user
	cmake -S tests/kernels -B build-aarch64 -G Ninja --toolchain $(CURDIR)/cmake/aarch64.cmake \
	  -DCMAKE_FIND_ROOT_PATH=$(CURDIR)/build-aarch64/libraries -DCMAKE_CXX_COMPILER_LAUNCHER=ccache
	cmake --build build-aarch64 --parallel $(shell nproc)
	ctest --test-dir build-aarch64 --verbose --no-tests=error

build-aarch64/libraries:
	tools/unpack_packages.sh arm64 $@ libfmt-dev libfmt9 libhwy-dev libhwy1 libgtest-dev libgmock-dev

demo: build/build.ninja
	@tools/install_packages.sh dataset-fashion-mnist
	$(BUILD) --target fashion_mnist rillet_program
	build/bin/fashion_mnist

docs: build/build.ninja
	$(BUILD) --target op_table
	build/bin/op_table > docs/ops.md
	tools/api_reference.py > docs/api.md

# What is installed, without the tests and examples.
product: dependencies
	$(CONFIGURE) package
	cmake --build --preset package --parallel $(shell nproc)

PREFIX := /usr/local
install: product
	cmake --install build-package --strip --prefix "$(PREFIX)"

deb: product
	@tools/install_packages.sh dpkg-dev file
	cpack --config build-package/CPackConfig.cmake -B build-package
	mkdir -p dist && mv build-package/*.deb dist

include fuzz/targets.mk python/targets.mk serve/targets.mk packaging/targets.mk modules/nvidia/targets.mk

build/build.ninja: | dependencies
	$(CONFIGURE) release

build-sanitize/build.ninja: | dependencies
	@tools/install_packages.sh clang-19 libclang-rt-19-dev llvm-19
	cmake --preset sanitize

dependencies:
	@tools/install_packages.sh $$(cat tools/packages.txt)

clean:
	rm -rf build build-* dist
