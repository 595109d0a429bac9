#!/bin/sh
# Usage: test-install.sh FOLDER
# Installs Stair in both documented ways, from the archive in FOLDER and from this repository's last commit,
# and has each copy work an incident where no file of the checkout is at hand.
set -eu

checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

mkdir "$work/archive"
tar -C "$work/archive" --strip-components=1 -xzf "$1/stair-$(cargo pkgid | sed 's/.*[#@]//')-$(rustc --print host-tuple).tar.gz"
for file in man/man1/stair.1 bash-completion/completions/stair doc/stair/LICENSE 'stair/*.vsix' 'stair/*.service' stair/stair.schema.json; do
    find "$work/archive/share" -path "$work/archive/share/$file" -size +0 | grep -q . || { echo "The archive lacks $file" >&2; exit 1; }
done

# Cargo builds in a clone that it keeps, which is deleted here so that nothing can be read from it.
git clone --quiet "$checkout" "$work/stair-install-test"
cargo install --locked --git "file://$work/stair-install-test" --root "$work/cargo" stair
rm -rf "${CARGO_HOME:-$HOME/.cargo}"/git/*/stair-install-test-*

for way in archive cargo; do
    mkdir "$work/$way/incident"
    cd "$work/$way/incident"
    stair="$work/$way/bin/stair"
    seq 10 49 | sed 's/.*/Mar  4 02:&:07 web-1 sshd[4&]: Failed password for deploy from 203.0.113.66 port 410& ssh2/' >auth.log
    echo 'Mar  4 02:50:07 web-1 sshd[450]: Accepted password for deploy from 203.0.113.66 port 41050 ssh2' >>auth.log
    "$stair" open auth.log >/dev/null
    "$stair" --json run INC-1 --yes | grep -q '"capability": "block_address"'
    "$stair" report INC-1 | grep -q "$(sha256sum <auth.log | cut -d ' ' -f 1)"
    "$stair" report INC-1 --html | grep -q '<svg'
    "$stair" export INC-1 bundle
    "$stair" verify INC-1.tar.gz
    echo "Installed by $way, Stair works an incident."
done
