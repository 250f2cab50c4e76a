#!/bin/bash
# `rillet devices --check`, and what the module links: check_program.sh RILLET EMULATOR MODULE
set -euo pipefail
rillet=$1
export RILLET_CUDA_MODULE=$2
module=$3

# expect STATUS PATTERN [VARIABLE=VALUE]
expect() {
  local status=0 output
  output=$(env "${@:3}" "$rillet" devices --check 2>&1) || status=$?
  if [ "$status" != "$1" ] || ! grep -qE "$2" <<< "$output"; then
    printf 'Expected status %s and "%s" with %s, got %s and:\n%s\n' "$1" "$2" "${*:3}" "$status" "$output"
    exit 1
  fi
}

expect 0 'All [0-9]+ comparisons agree'
expect 1 'dense layers +WRONG' RILLET_EMULATOR_FAULT=products_are_wrong
expect 1 "convolutions +FAILED.*cuDNN's search" RILLET_EMULATOR_FAULT=cudnn_search_fails
expect 0 'convolutions +ok.*fallback' RILLET_EMULATOR_FAULT=no_algorithms
expect 1 'no GPU can be used.*missing.so' RILLET_CUDA_MODULE=missing.so

needed=$(readelf --dynamic "$module" | grep NEEDED)
if [[ $needed != *libcudnn* || $needed == *libnccl* ]]; then
  printf 'The module must link cuDNN and not NCCL:\n%s\n' "$needed"
  exit 1
fi
