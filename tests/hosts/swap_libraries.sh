#!/bin/bash
# Links a program as it would be linked with TensorFlow's archive and with its wheel, copies the
# drop-in over all their libraries, and runs it.
#
#     swap_libraries.sh DROP_IN COMPILER
set -euo pipefail
drop_in=$(realpath "$1") compiler=$2
here=$(realpath "$(dirname "$0")")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

"$compiler" -c -I "$here/../../capi/include" "$here/c_api_check.cc" -o check.o
echo 'extern "C" bool check(); int main() { return check() ? 0 : 1; }' >main.cc
nm --undefined-only --just-symbols check.o | sed -n 's/^TF_.*/extern "C" void &() {}/p' >functions.cc

swap() {
  local library=$1 version=$2
  echo "$version { global: TF_*; };" >versions
  "$compiler" -shared functions.cc -Wl,--version-script=versions,-soname,"$library" -o "$library"
  "$compiler" -shared -x c++ /dev/null -Wl,-soname,libtensorflow_framework.so.2 -o libtensorflow_framework.so.2
  "$compiler" main.cc check.o -Wl,--no-as-needed "./$library" ./libtensorflow_framework.so.2 -o program
  cp "$drop_in" "$library"
  cp "$drop_in" libtensorflow_framework.so.2
  LD_LIBRARY_PATH=. LD_BIND_NOW=1 ./program
}
swap libtensorflow.so.2 VERS_1.0
swap libtensorflow_cc.so.2 tensorflow
