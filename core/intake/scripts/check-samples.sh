#!/bin/bash
# Opens each file that DIRECTORY/expected.json lists as {file, records, ips, accounts}, and counts how many of its
# addresses and accounts became nodes. Fails if a file does not open, or if fewer than 95% did.
set -euo pipefail
stair=$1
directory=$(realpath "$2")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

jq -c '.[]' "$directory/expected.json" | while read -r expected; do
    opened=$("$stair" -C "$work" --json open "$directory/$(jq -r .file <<<"$expected")")
    "$stair" -C "$work" --json show "$(jq -r .id <<<"$opened")" |
        jq -c --argjson expected "$expected" --argjson opened "$opened" '
            ($expected.ips + $expected.accounts) as $names
            | {file: $expected.file, records: $expected.records, names: ($names | length), missing: ($names - [.nodes[].name])}
            + $opened.records'
done >"$work/results"

printf '%-46s %9s %7s %10s %7s  %s\n' FILE RECORDS READ UNREADABLE NAMES MISSING
jq -r '[.file, .records, .read, .unreadable, .names, (.missing | join(" "))] | @tsv' "$work/results" |
    awk -F '\t' '{ printf "%-46s %9d %7d %10d %7d  %s\n", $1, $2, $3, $4, $5, $6 }'
jq -rs '(map(.names) | add) as $names | ($names - (map(.missing | length) | add)) as $found
    | "\(length) files opened; \($found) of \($names) addresses and accounts are nodes"
    | if $found < 0.95 * $names then error else . end' "$work/results"
