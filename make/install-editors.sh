#!/bin/sh
# Installs one set of programs from conda-forge into the user's cache, once, and prints the folder.
set -eu

case "${1:-}" in
    terminal) packages="nvim=0.12 helix=25 selene" ;;
    oldest) packages="nvim=0.11" ;;
    vscode) packages="code-server=4.114" ;;
    peers) packages="marksman python=3.12 pip" ;;
    *) echo "usage: $0 terminal|oldest|vscode|peers" >&2; exit 2 ;;
esac
folder="${XDG_CACHE_HOME:-$HOME/.cache}/stair/editors-$1"

mkdir -p "$(dirname "$folder")"
exec 9>"$folder.lock"
flock 9
if [ "$(cat "$folder/installed" 2>/dev/null)" != "$packages" ]; then
    if ! command -v micromamba >/dev/null; then
        echo "The editor tests need micromamba, to install $packages. Debian's own are too old or absent." >&2
        exit 1
    fi
    # shellcheck disable=SC2086 # One word for each package.
    micromamba create --yes --quiet --prefix "$folder" --channel conda-forge $packages >&2
    [ "$1" != peers ] || "$folder/bin/pip" install --quiet --root-user-action ignore rumdl >&2
    echo "$packages" >"$folder/installed"
fi
echo "$folder"
