# Shortcuts for CMake's release preset. Each installs the Debian packages that it lacks.
.PHONY: all test demo docs packages clean
.NOTPARALLEL:

# The compiler cache then serves every checkout, wherever it is.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

BUILD := cmake --build --preset release --parallel $(shell nproc)

all: build/build.ninja
	$(BUILD)

test: all
	ctest --test-dir build --verbose --no-tests=error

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
