#!/bin/bash
# Usage: cli.sh STAIR
# Times each command, from start to exit, on a usual incident and on one ten times its size.
set -euo pipefail
export LC_ALL=C

stair=$(realpath "$1")
day=$(realpath "$(dirname "$0")/day.awk")
runs=${RUNS:-5}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

declare -A results
commands=()

# Each run starts from a copy of the workspace, and the last one becomes the workspace of the next command.
measure() {
    local start times=()
    for _ in $(seq "$runs"); do
        rm -rf trial
        cp -a current trial
        sync -f trial
        start=${EPOCHREALTIME/./}
        command time -f %M -o memory "$stair" -C trial "$@" >/dev/null 2>errors </dev/null || { cat errors >&2; exit 1; }
        times+=($((${EPOCHREALTIME/./} - start)))
    done
    rm -rf current
    mv trial current
    rm -rf current/copy
    local median name="${*//..\//}"
    median=$(printf '%s\n' "${times[@]}" | sort -n | sed -n "$(((runs + 1) / 2))p")
    [ "$scale" = 1 ] && commands+=("$name")
    results[$scale $name]="$(((median + 500) / 1000)) ms, $(($(cat memory) / 1024)) MB"
}

for scale in 1 10; do
    mkdir -p "$work/$scale/current"
    cd "$work/$scale"
    touch current/stair.toml
    awk -v scale="$scale" -f "$day"
    measure open ../auth.log
    measure add INC-1 ../access.log
    measure list
    measure show INC-1
    measure show INC-1 --json
    measure plan INC-1
    measure approve INC-1-P1 --yes
    measure feedback INC-1 198.18.0.2 is our scanner
    measure run INC-1 --yes
    measure "done" INC-1-A1
    measure timeline INC-1
    measure changes
    measure report INC-1
    measure report INC-1 --html
    for format in stix csv cacao bundle; do
        measure export INC-1 "$format"
    done
    measure verify INC-1.tar.gz
    measure verify
    measure backup copy
    measure close INC-1
done

echo '| Command | 30,000 lines, 600 addresses | 300,000 lines, 6,000 addresses |'
echo '|---|---|---|'
for name in "${commands[@]}"; do
    echo "| \`$name\` | ${results[1 $name]} | ${results[10 $name]} |"
done
