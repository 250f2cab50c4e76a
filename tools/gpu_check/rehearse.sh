#!/bin/bash
# Unpacks the bundle and runs it on the emulator: rehearse.sh PYTHON BUNDLE EMULATOR [FLAG...]
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
tar -C "$folder" -xf "$2"
RILLET_CUDA_MODULE=$(realpath "$3") "$1" "$folder/rillet-gpu-check/check.py" "${@:4}"
