#!/bin/bash
# Packs what check.py needs on a machine with a GPU: pack.sh WORKLOADS OUTPUT.tar.xz
set -euo pipefail
cd "$(dirname "$0")/../.."
staging=$(mktemp -d)
trap 'rm -r "$staging"' EXIT
bundle=$staging/rillet-gpu-check
mkdir -p "$bundle"/{bin,lib} "$(dirname "$2")"

cp tools/gpu_check/*.py "$bundle"
cp -r "$1" "$bundle/workloads"
cp build/bin/{rillet,cuda_tests} "$bundle/bin"
cp build/lib/librillet_cuda.so "$bundle/lib"
# The C and C++ run-time libraries must be those of the other machine.
ldd build/bin/{rillet,cuda_tests} | awk '$2 == "=>" { print $3 }' | sort -u |
  grep -Ev '/lib(c|m|stdc\+\+|gcc_s)\.so' | xargs cp -t "$bundle/lib"
strip "$bundle"/bin/* "$bundle"/lib/librillet*

if [ -d ../shared/cases ]; then
  mkdir "$bundle"/{cases,tools}
  cp ../shared/cases/*.tar.xz "$bundle/cases"
  cp ../shared/tools/check_cases.py "$bundle/tools"
fi

tar -C "$staging" -c rillet-gpu-check | xz -2 -T0 > "$staging/packed"
# Small enough to send to a borrowed machine.
bytes=$(stat -c %s "$staging/packed")
if [ "$bytes" -ge 60000000 ]; then
  echo "The bundle has $bytes bytes, and must stay under 60 MB" >&2
  exit 1
fi
mv "$staging/packed" "$2"
du -h "$2"
