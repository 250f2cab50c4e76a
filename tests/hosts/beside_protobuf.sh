#!/bin/bash
# Links Rillet into a program that has a protobuf of its own, in both orders, and runs that. It
# registers a schema that Rillet has too. pkg-config and PATH choose the protobuf.
#
#     beside_protobuf.sh COMPILER CHECK_OBJECT "FLAGS THAT LINK RILLET"...
set -euo pipefail
compiler=$1 check=$2
sources=$(realpath "$(dirname "$0")/../../src")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

schema=formats/tensorflow/proto/example
protoc -I "$sources" --cpp_out "$work" $schema.proto
cat >"$work/main.cc" <<END
#include "$schema.pb.cc"
extern "C" bool check();
int main() {
  const auto* type = google::protobuf::DescriptorPool::generated_pool()->FindFileByName("$schema.proto");
  return type != nullptr && !type->DebugString().empty() && check() ? 0 : 1;
}
END
# shellcheck disable=SC2046,SC2086  # One word for each flag.
{
  "$compiler" -std=c++20 -c -I "$work" $(pkg-config --cflags protobuf) "$work/main.cc" -o "$work/main.o"
  protobuf="$(pkg-config --libs protobuf) -Wl,-rpath,$(pkg-config --variable libdir protobuf)"
  for rillet in "${@:3}"; do
    for libraries in "$rillet $protobuf" "$protobuf $rillet"; do
      "$compiler" "$work/main.o" "$check" $libraries -o "$work/host"
      "$work/host"
    done
  done
}
echo "ran beside protobuf $(pkg-config --modversion protobuf)"
