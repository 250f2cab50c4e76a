#!/bin/bash
# Installs the last commit in each way that docs/install.md gives, outside the checkout, and has
# each installation run a model and a training step.
#
#     check_installs.sh [cmake] [fetch] [deb] [archive] [wheel] [pip] [hosts] [smallest]
#
# The packages are tried on bare Debian systems of their own, which take root to make.
set -euo pipefail

checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
repository=file://$checkout
"$checkout/tools/install_packages.sh" debootstrap python3-dev python3-venv
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
work=$(mktemp -d)
trap 'cd / && $sudo rm -rf --one-file-system "$work"' EXIT
cd "$work"
git clone --quiet "$repository" source

# Every build then has the flags and relative paths of `make`, and takes its objects from the cache.
export CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$work CCACHE_NOHASHDIR=1
export CXX=${CXX:-c++} CCACHE_IGNOREOPTIONS="-w -fno-fast-math"
export CMAKE_BUILD_PARALLEL_LEVEL=$(nproc)
caches=${XDG_CACHE_HOME:-$HOME/.cache}/rillet
older=bullseye newer=trixie
strict=CMAKE_COMPILE_WARNING_AS_ERROR=ON

quietly() {
  "$@" >"$work/log" 2>&1 || { tail -n 40 "$work/log"; echo "FAILED: $*"; return 1; } >&2
}

# Runs a command that predicts 11, takes a step towards 10, and predicts again.
expect_training() {
  diff <(printf 'before: 11\nafter: 10.5\n') <("$@")
}

# The same through the `rillet` program, which the arguments name, on the model in linear/.
train_with_program() {
  predict() { "${@:2}" run "$1" --input x=linear/x.npy | tail -n 1 | tr -d '[]' | sed 's/\.$//'; }
  echo "before: $(predict linear/model "$@")"
  quietly "$@" train linear/model --data linear/data.npz --loss mean_squared_error \
    --optimizer sgd --learning-rate 0.01 --output "tuned-$way"
  echo "after: $(predict "tuned-$way" "$@")"
}

# Installs with CMake into installed/, and leaves the model that every way uses in linear/.
prepare() {
  quietly make -C source install PREFIX="$work/first place"
  mv "first place" installed
  quietly cmake -S source/examples/project -B project -DCMAKE_PREFIX_PATH="$work/installed"
  quietly cmake --build project
  quietly project/tune_model linear
}

# Runs a command in the bare system, in a folder with a copy of the model.
bare() {
  $sudo unshare --mount --pid --fork --root="$system" --wd=/root --mount-proc \
    env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive "$@"
}

# The server of this `rillet` must load the model on the bare system, listen, and stop when told to.
expect_serving() {
  quietly bare timeout --foreground --preserve-status 5 "$1" serve linear/model \
    --port=0 --rest_api_port=0 --grpc_socket_path=server.socket
  grep -q "serving model version 1" "$work/log"
}

# The `rillet` that the arguments name must read Keras's files there, for which it starts a helper.
expect_keras_files() {
  for file in model.keras model.h5; do quietly bare "$@" inspect "$file"; done
}

# Makes a release of Debian with nothing but apt the bare system.
choose_bare_system() {
  system=$1
  [ ! -d "$system" ] || return 0
  quietly $sudo debootstrap --variant=minbase "$system" "$system"
  $sudo cp -r linear source/tests/install/tune_model.py source/tests/formats/samples/model.{keras,h5} "$system/root"
}

check_cmake() {
  expect_training project/tune_model linear
  expect_training train_with_program installed/bin/rillet
  [ -f installed/lib/librillet_mpi.so ]
  # shellcheck disable=SC2046  # One word for each flag.
  c++ -std=c++20 source/examples/project/main.cc -o with_pkg_config \
    $(PKG_CONFIG_PATH=installed/lib/pkgconfig pkg-config --cflags --libs rillet)
  expect_training env LD_LIBRARY_PATH=installed/lib ./with_pkg_config linear
  # shellcheck disable=SC2046
  c++ -std=c++20 source/examples/project/main.cc -o with_static_library \
    $(PKG_CONFIG_PATH=installed/lib/pkgconfig pkg-config --cflags --libs rillet-static)
  expect_training ./with_static_library linear
  quietly cmake -S source/examples/cxx17 -B cxx17 -DCMAKE_PREFIX_PATH="$work/installed"
  quietly cmake --build cxx17
  [ "$(cxx17/from_cxx17)" = "C++17 got 2 4 6" ]
}

check_fetch() {
  quietly cmake -S source/tests/install/parent -B parent -G "Unix Makefiles" -D$strict \
    -DRILLET_REPOSITORY="$repository"
  quietly cmake --build parent
  expect_training parent/project/tune_model linear
  # The parent has no build type, so only the library is optimised.
  grep -q -e -O2 parent/rillet/build/CMakeFiles/rillet_objects.dir/flags.make
  if grep -E -e '-O|-Wall|-fvisibility' parent/project/CMakeFiles/*.dir/flags.make; then return 1; fi
}

check_deb() {
  quietly make -C source deb
  choose_bare_system "$(. /etc/os-release && echo "$VERSION_CODENAME")"
  $sudo cp source/dist/rillet_*.deb "$system/root/rillet.deb"
  $sudo cp project/tune_model "$system/root"
  quietly bare apt-get install -y --no-install-recommends ./rillet.deb
  expect_training bare ./tune_model linear
  expect_training train_with_program bare rillet
  expect_keras_files rillet
  expect_serving rillet
  quietly bare apt-get purge -y --autoremove rillet
  diff /dev/null <(bare find /usr /etc /var/lib/dpkg -iname '*rillet*' -o -name '*tensorflow*')
}

check_archive() {
  quietly make -C source archive
  mkdir archive
  tar --extract --strip-components 1 --directory archive --file source/dist/rillet-*.tar.gz
  source/tests/install/check_library.sh archive/lib/librillet.so archive/lib/rillet/libtensorflow/lib/libtensorflow.so
  # A program of the user's, with the shared and the static library, as old a system would build it.
  for library in rillet rillet-static; do
    # shellcheck disable=SC2046
    "$caches"/portable/tools/bin/*-linux-gnu-g++ -std=c++20 source/examples/project/main.cc -o "archive/bin/with-$library" \
      $(PKG_CONFIG_PATH=archive/lib/pkgconfig pkg-config --cflags --libs $library) \
      "$caches/portable/runtime/lib/libstdc++.so.6" -static-libstdc++
  done
  for release in $older $newer; do
    choose_bare_system $release
    $sudo cp -r archive "$system/root"
    expect_training train_with_program bare archive/bin/rillet
    expect_keras_files archive/bin/rillet
    expect_serving archive/bin/rillet
    expect_training bare env LD_LIBRARY_PATH=archive/lib archive/bin/with-rillet linear
    expect_training bare archive/bin/with-rillet-static linear
  done
  # No Debian that is old enough is at hand, so the oldest libraries come from the toolchain.
  local glibc
  glibc=$(echo "$caches"/portable/tools/*-linux-gnu/sysroot/lib64)
  expect_training train_with_program "$glibc"/ld-2.28.so \
    --library-path "$glibc:$caches/portable/runtime/lib:$caches/portable/tools/lib" archive/bin/rillet
}

# The interpreters come from conda-forge, without its C++ runtime.
check_wheel() {
  quietly make -C source wheel
  for choice in "$older 3.11 cp311" "$newer 3.13 abi3"; do
    read -r release version abi <<<"$choice"
    choose_bare_system "$release"
    quietly micromamba create --yes --override-channels --channel conda-forge --prefix "$work/python" \
      "python=$version" pip
    quietly python/bin/pip install --only-binary :all: --target "$work/packages" source/dist/*-"$abi"-many*.whl
    rm -f python/lib/libstdc++* python/lib/libgcc_s*
    $sudo mv python packages "$system/root"
    expect_training bare env PYTHONPATH=packages python/bin/python tune_model.py linear
    expect_training train_with_program bare env PYTHONPATH=packages python/bin/python -m rillet
    expect_keras_files env PYTHONPATH=packages python/bin/python -m rillet
  done
}

# What tests/hosts does with Debian's protobuf and the drop-in, with the newest protobuf and TensorFlow.
check_hosts() {
  local hosts=$work/source/tests/hosts lib=$work/installed/lib
  c++ -std=c++20 -fPIC -c -I installed/include "$hosts/check.cc"
  quietly micromamba create --yes --override-channels --channel conda-forge --prefix "$work/protobuf" libprotobuf zlib
  PATH=$work/protobuf/bin:$PATH PKG_CONFIG_PATH=$work/protobuf/lib/pkgconfig "$hosts/beside_protobuf.sh" \
    c++ check.o "-L$lib -lrillet -Wl,-rpath,$lib,-rpath-link,$work/protobuf/lib" \
    "$(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --libs rillet-static)"

  quietly python3 -m pip install --no-deps --target wheel tensorflow-cpu
  local tensorflow=$work/wheel/tensorflow
  c++ -shared check.o -L "$lib" -lrillet -Wl,-rpath,"$lib" -o with_rillet.so
  c++ -shared -fPIC -I "$tensorflow/include" "$hosts/c_api_check.cc" -Wl,-rpath,"$tensorflow" \
    "$tensorflow"/libtensorflow_{cc,framework}.so.2 -o with_tensorflow.so
  c++ -std=c++20 "$hosts/plugin_host.cc" -o plugin_host
  quietly ./plugin_host ./with_rillet.so ./with_tensorflow.so
  quietly ./plugin_host ./with_tensorflow.so ./with_rillet.so
  LD_LIBRARY_PATH=$lib/rillet/libtensorflow/lib quietly ./plugin_host ./with_tensorflow.so ./with_rillet.so
  echo "ran beside" wheel/tensorflow_cpu-*
}

check_smallest() {
  (cd source && quietly cmake --preset smallest -DRILLET_PROTOC=OFF && quietly cmake --build --preset smallest)
  source/tests/install/check_library.sh source/build-smallest/lib/librillet.so
  [ "$(source/build-smallest/bin/rillet run linear/model --input x=linear/x.npy | tail -n 1)" = "[[11.]]" ]
}

check_pip() {
  python3 -m venv venv
  mkdir pip
  TMPDIR=$work/pip quietly venv/bin/pip install "git+$repository" \
    --config-settings build-dir=build --config-settings cmake.define.$strict
  expect_training venv/bin/python source/tests/install/tune_model.py linear
  expect_training train_with_program venv/bin/rillet
}

[ $# -gt 0 ] || set -- cmake fetch deb archive wheel pip hosts smallest
prepare
for way in "$@"; do
  "check_$way"
  echo "$way: passed"
done
