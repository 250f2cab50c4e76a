# Shortcuts for CMake's release preset. Each installs the Debian packages that it lacks.
.PHONY: all test test-models demo docs packages clean
.NOTPARALLEL:

# The compiler cache then serves every checkout, wherever it is.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

BUILD := cmake --build --preset release --parallel $(shell nproc)

all: build/build.ninja
	$(BUILD)

test: all
	ctest --test-dir build --verbose --no-tests=error

# Exports models from TensorFlow, which it installs outside the checkout, and compares results.
TENSORFLOW := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/rillet/tensorflow
test-models: build/build.ninja
	@tools/install_packages.sh python3-venv
	python3 -m venv $(TENSORFLOW)
	$(TENSORFLOW)/bin/pip install --quiet -r tests/models/requirements.txt
	$(BUILD) --target bin/rillet
	$(TENSORFLOW)/bin/python tests/models/export_models.py build/models $(MODELS)
	$(TENSORFLOW)/bin/python tests/models/check_models.py build/models $(MODELS)

demo: build/build.ninja
	@tools/install_packages.sh dataset-fashion-mnist
	$(BUILD) --target fashion_mnist
	build/bin/fashion_mnist

docs: build/build.ninja
	$(BUILD) --target op_table
	build/bin/op_table > docs/ops.md

build/build.ninja: | packages
	cmake --preset release

packages:
	@tools/install_packages.sh $$(cat tools/packages.txt)

clean:
	rm -rf build
