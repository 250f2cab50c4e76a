#!/bin/bash
# What can be checked of the CUDA back end without a GPU: check.sh PYTHON WORKLOADS
# Everything that the emulator loads is afterwards compiled by the real NVRTC.
set -euo pipefail
cd "$(dirname "$0")/../.."
python=$1
workloads=$2
sources=$(mktemp -d)
trap 'rm -r "$sources"' EXIT
export RILLET_CUDA_MODULE=$PWD/build/lib/libemulated_cuda.so

echo "Property tests on the emulator"
seq 0 $(($(nproc) - 1)) | xargs -P 0 -I {} \
  env GTEST_TOTAL_SHARDS="$(nproc)" GTEST_SHARD_INDEX={} build/bin/cuda_tests --gtest_brief=1 --gtest_filter='-Cuda*'

echo "The bundle's table of times shows fallbacks"
table=$(RILLET_EMULATOR_FAULT=no_algorithms PYTHONPATH=tools/gpu_check "$python" -B -c "
import check, pathlib, sys
check.RILLET = pathlib.Path('build/bin/rillet')
check.time_workloads([pathlib.Path(sys.argv[1])], check.Clock(300))" "$workloads/tabular")
echo "$table"
grep -qE '^tabular +[0-9]' <<< "$table"
grep -q 'fallback dot' <<< "$table"

export RILLET_EMULATOR_SOURCES=$sources
build/bin/cuda_tests --gtest_brief=1 --gtest_filter='Cuda*'
if [ -d ../shared/cases ]; then
  "$python" tools/gpu_check/cases.py ../shared/tools/check_cases.py build/bin/rillet --count "${CASES:-250}"
fi
for workload in "$workloads"/*/; do
  RILLET_EMULATOR_DRY=1 RILLET_CUDA_CACHE='' \
    build/bin/rillet run "$workload/model" --inputs "$workload/inputs.npz" --backend cuda > /dev/null
done

echo "Compiling $(find "$sources" -type f | wc -l) plans for sm_80 and sm_90"
find "$sources" -type f -print0 | xargs -0 -P "$(nproc)" -n 20 build/bin/compile_kernels
