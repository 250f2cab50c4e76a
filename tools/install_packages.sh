#!/bin/sh
# Installs those of the named Debian packages that are missing. On another system it names them.
set -eu

if ! grep -qsx 'ID=debian' /etc/os-release; then
  echo "This is not Debian. If the next step fails, install the equivalents of: $*" >&2
  exit 0
fi

missing=
for package in "$@"; do
  dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing$missing"
$sudo apt-get update -qq
# shellcheck disable=SC2086  # One word for each package.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
