#!/bin/bash
# Responds to every training case, each in a fresh workspace, and prints all that those learned, merged.
# usage: starting-experience.sh STAIR
set -euo pipefail
stair=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/merged"

# A run that fails a hidden check has lessons too.
"$stair" -C "$scratch" range run --split train --keep runs >&2 || test -d "$scratch/runs"
for workspace in "$scratch"/runs/*; do
    name=$(basename "$workspace")
    "$stair" -C "$workspace" experience export | sed "s/\"origin\":\"INC-1\"/\"origin\":\"the range case ${name%%.*}\"/"
done | "$stair" -C "$scratch/merged" experience import - >&2
"$stair" -C "$scratch/merged" experience export
