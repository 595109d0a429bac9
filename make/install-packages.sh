#!/bin/sh
# Installs those of the named Debian packages that are missing.
set -eu

if ! command -v apt-get >/dev/null; then
    echo "There is no apt here, so these are not installed for you: $*" >&2
    exit 0
fi

for package; do
    shift
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || set -- "$@" "$package"
done
[ $# -gt 0 ] || exit 0

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

if [ "$(id -u)" != 0 ] && ! command -v sudo >/dev/null; then
    echo "Without root or sudo, these cannot be installed, and what needs them will say so: $*" >&2
    exit 0
fi

echo "Installing $*"
as_root apt-get -q update
# Recommended packages are where daemons come from.
as_root env DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=300 install --no-install-recommends "$@"
