#!/bin/sh
# Usage: archive.sh STAIR FOLDER FILE...
# Packs the binary and the files into FOLDER, laid out so that the archive unpacks into /usr/local or ~/.local.
set -eu
umask 022

stair=$1 folder=$2
shift 2
name="$("$stair" --version | tr ' ' -)-$(rustc --print host-tuple)"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root="$work/$name"

put() {
    mkdir -p "$(dirname "$root/$1")"
    cat >"$root/$1"
}

put bin/stair <"$stair"
chmod 755 "$root/bin/stair"
for pair in bash:bash-completion/completions/stair zsh:zsh/site-functions/_stair fish:fish/vendor_completions.d/stair.fish; do
    "$stair" completions "${pair%%:*}" >"$work/script"
    put "share/${pair#*:}" <"$work/script"
done
"$stair" manual "$root/share/man/man1" >/dev/null
mkdir -p "$root/share/stair" "$root/share/doc/stair" "$folder"
"$stair" schema >"$root/share/stair/stair.schema.json"
cp -R "$@" "$root/share/stair"
cp -R README.md CHANGELOG.md LICENSE docs "$root/share/doc/stair"

tar -C "$work" --owner=0 --group=0 -czf "$folder/$name.tar.gz" "$name"
cd "$folder"
sha256sum "$name.tar.gz" | tee "$name.tar.gz.sha256"
