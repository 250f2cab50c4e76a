# The portable packages' part of the Makefile. Their toolchain goes outside the checkout.
.PHONY: package archive wheel portable-libraries

export RILLET_PORTABLE := $(ENVIRONMENTS)/portable
CONDA := micromamba create --quiet --yes --override-channels --channel conda-forge --prefix
PORTABLE := --toolchain $(CURDIR)/packaging/manylinux.cmake -DRILLET_DOWNLOADS=$(HOME)/.cache/rillet/downloads
PLATFORM := manylinux_2_28_$(shell uname -m)
# The wheel for 3.12 has the stable ABI, and so serves every later version.
PYTHONS := 3.11 3.12

package: archive wheel

archive: portable-libraries $(RILLET_PORTABLE)/grpc/share/licenses/libgrpc
	cmake --preset portable
	cmake --build --preset portable --parallel $(shell nproc)
	cpack --config build-portable/CPackConfig.cmake -B build-portable -G TGZ
	mkdir -p dist && mv build-portable/*.tar.gz dist

# auditwheel refuses a wheel that needs more than the platform has.
wheel: portable-libraries $(PYTHONS:%=$(RILLET_PORTABLE)/python%/bin/pip)
	set -e; for python in $(PYTHONS:%=$(RILLET_PORTABLE)/python%); do \
	  $$python/bin/pip install --quiet --root-user-action ignore -r packaging/wheel-requirements.txt; \
	  rm -rf build-wheel; \
	  $$python/bin/pip wheel . --no-deps --no-build-isolation --wheel-dir build-wheel \
	    -C build-dir=build-wheel -C cmake.toolchain-file=$(CURDIR)/packaging/manylinux.cmake \
	    -C cmake.define.RILLET_DOWNLOADS=$(HOME)/.cache/rillet/downloads \
	    -C cmake.define.RILLET_SELF_CONTAINED=ON -C cmake.define.RILLET_BUILD_CUDA=OFF \
	    -C cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache; \
	  PATH="$$python/bin:$$PATH" auditwheel repair --plat $(PLATFORM) --only-plat --wheel-dir dist build-wheel/*.whl; \
	done

portable-libraries: $(RILLET_PORTABLE)/tools/bin/nasm $(RILLET_PORTABLE)/runtime/lib/libstdc++.so.6
	@tools/install_packages.sh cmake ninja-build ccache make protobuf-compiler
	cmake -S packaging/libraries -B build-libraries -G Ninja $(PORTABLE) \
	  -DCMAKE_INSTALL_PREFIX=$(RILLET_PORTABLE)/libraries
	cmake --build build-libraries --parallel 1

$(RILLET_PORTABLE)/tools/bin/nasm:
	@command -v micromamba >/dev/null || { echo "The portable packages need micromamba."; false; }
	$(CONDA) $(RILLET_PORTABLE)/tools gxx_linux-64=12.4 sysroot_linux-64=2.28 nasm zlib libpng eigen=3.4 \
	  cli11 nlohmann_json dlpack

# For the server, which carries these libraries with it.
$(RILLET_PORTABLE)/grpc/share/licenses/libgrpc: | $(RILLET_PORTABLE)/tools/bin/nasm
	$(CONDA) $(RILLET_PORTABLE)/grpc libgrpc=1.51.1 libboost-headers=1.84 rapidjson openssl=3.5
	set -e; cd $(RILLET_PORTABLE)/grpc; \
	for name in c-ares libabseil libboost-headers libprotobuf libzlib openssl rapidjson re2 libgrpc; do \
	  unpacked=$$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' conda-meta/$$name-[0-9]*.json); \
	  cp -rT "$$unpacked/info/licenses" share/licenses/$$name; \
	done

$(RILLET_PORTABLE)/runtime/lib/libstdc++.so.6:
	$(CONDA) $(RILLET_PORTABLE)/runtime --no-deps libstdcxx-ng=7.5.0

$(RILLET_PORTABLE)/python%/bin/pip:
	$(CONDA) $(RILLET_PORTABLE)/python$* python=$* pip
