#!/bin/bash
# Checks that libraries are small once stripped, that they export Rillet's own symbols alone, and
# that the only C++ symbols they import are the standard library's.
#
#     check_library.sh LIBRARY...
set -euo pipefail
stripped=$(mktemp)
trap 'rm "$stripped"' EXIT

own='^(_Z(N[KRO]*|T[ISV]N)6rillet|TFE?_|_ZN10tensorflow[0-9]+TFE_.*DL|(RILLET_[0-9.]+|VERS_1.0|tensorflow)$)'
for library in "$@"; do
  strip -o "$stripped" "$library"
  bytes=$(stat --format %s "$stripped")
  exported=$(nm --dynamic --defined-only --just-symbols --without-symbol-versions "$stripped")
  echo "$(basename "$library"): $bytes bytes, $(wc -l <<<"$exported") exported symbols"

  foreign=$(
    set +e
    grep -Ev "$own" <<<"$exported" | c++filt
    c++filt <<<"$exported" | grep -E '\b(fmt|google|Eigen|hwy|re2|r123|snappy|ducc0)::'
    nm --dynamic --undefined-only --just-symbols "$stripped" | grep '^_Z' | grep -Ev '@(GLIBCXX|CXXABI)_' | c++filt
    true
  )
  [ -z "$foreign" ] || { echo "These must be neither exported nor imported:"$'\n'"$foreign"; exit 1; }
  [ "$bytes" -lt 20000000 ] || { echo "The library must stay under 20 MB."; exit 1; }
done
