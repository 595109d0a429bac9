#!/bin/bash
# Usage: record.sh STAIR ARCHIVE CASE...
# Stages each range case, responds to it with the binary STAIR, and packs the event logs into ARCHIVE. Needs root.
set -euo pipefail

stair=$1
archive=$2
shift 2
output_directory=$(mktemp -d)
trap 'rm -rf "$output_directory"' EXIT

for case_name in "$@"; do
    echo "Recording $case_name"
    workspace=$output_directory/$case_name
    # `range up` prints a prompt once the case is staged, and tears it down after a line of input.
    coproc RANGE { "$stair" range up "$case_name" "$workspace" --seed 1 2>&1; }
    range_pid=$!
    exec {range_output}<&"${RANGE[0]}"
    while read -r line <&"$range_output" && [[ $line != Enter* ]]; do :; done
    if [[ $line != Enter* ]]; then
        echo "record.sh: \`stair range up $case_name\` exited before the case was staged" >&2
        exit 1
    fi
    "$stair" -C "$workspace" open alerts </dev/null >/dev/null
    # A response that ends with an open question has a nonzero exit status, and is still a valid recording.
    "$stair" -C "$workspace" run 1 --yes </dev/null >/dev/null || echo "$case_name: \`stair run\` exited with status $?"
    echo >&"${RANGE[1]}"
    cat <&"$range_output" >/dev/null
    exec {range_output}<&-
    wait "$range_pid" || echo "$case_name: \`stair range up\` exited with status $?"
done

"$(dirname "$0")/pack.sh" "$archive" "$output_directory"/*
