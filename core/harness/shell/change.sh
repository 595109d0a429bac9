# shellcheck shell=sh disable=SC2154,SC2034
# A change keeps what its undo needs in a directory of its own. A routine is three functions: NAME_apply, NAME_check and
# NAME_undo. Each keeps its files under the prefix $kept, and its undo does nothing if it was never applied.

state_root=/var/lib/stair
# In memory, for a host whose disk is full.
spare_root=/run/stair
if [ -n "${own_folder-}" ]; then
    state_root=$own_folder/.stair/changes spare_root=$own_folder/.stair/changes
fi

# One change at a time, and none is inspected while it is still running. Each process leaves an empty file in its own
# name, and goes on once no other that did is alive. So the lock needs no space, and ends with its holder.
lock_host() {
    claims=$spare_root/claims
    [ -d "$claims" ] || mkdir -p "$claims" || exit
    read -r self _ </proc/self/stat && read_process "$self" || exit
    own_claim=$claims/$self:$started
    attempt_count=0
    while true >"$own_claim" || exit; is_contested; do
        rm -f "$own_claim"
        [ $((attempt_count += 1)) -lt 3000 ] || fail "another change still holds the lock in $claims after 3000 attempts"
        pause
    done
}

# Also removes the lock files of ended processes, once there are enough to justify running a program.
is_contested() {
    set --
    for claim in "$claims"/*; do
        [ "$claim" != "$own_claim" ] || continue
        ! is_alive "${claim##*/}" || return 0
        set -- "$@" "$claim"
    done
    [ $# -lt 16 ] || rm -f "$@"
    return 1
}

find_change() {
    change=$1
    for root in "$state_root" "$spare_root"; do
        folder=$root/$change
        [ -d "$folder" ] && return
    done
    return 1
}

make_change() {
    for root in "$state_root" "$spare_root"; do
        folder=$root/$change
        { mkdir -p "$folder" && echo "$1" >"$folder/$1"; } 2>/dev/null && return
        rm -rf "$folder"
    done
    fail 'the host has no room to record the change'
}

begin_change() {
    lock_host
    ! find_change "$1" || fail 'this change was begun or given up before'
    make_change begun
    [ "$root" = "$state_root" ] || note "$state_root is not writable, so the undo data is in $root until a reboot"
}

# Prints a change's progress. With "fence", one that has not begun never will, even if its request is still in transit.
resume_change() {
    lock_host
    find_change "$1" || [ "${2-}" != fence ] || make_change undone
    tell_state
}

tell_state() {
    part state
    if [ ! -d "$folder" ]; then
        echo absent
    elif [ -e "$folder/undone" ]; then
        echo undone
    elif [ -e "$folder/applied" ]; then
        echo applied
    else
        echo begun
    fi
    part work
}

# Prints NAME=VALUE for what identifies this machine, where it is readable. The machine id is confidential, so it is hashed.
describe_identity() {
    part adopted
    [ ! -e "${folder-}/adopted" ] || echo yes
    part identity
    for source in hostname=/proc/sys/kernel/hostname hardware_uuid=/sys/class/dmi/id/product_uuid; do
        read -r value <"${source#*=}" && printf '%s=%s\n' "${source%%=*}" "$value"
    done
    [ ! -s /etc/machine-id ] || { value=$(sha256sum </etc/machine-id) && echo "machine_id=${value%% *}"; }
    value=$(TZ=UTC0 stat -c %w /)
    case $value in [0-9]*) echo "root_birth_time=$value" ;; esac
    interface=$(awk '$2 == "00000000" && $8 == "00000000" { print $1; exit }' /proc/net/route)
    read -r value <"/sys/class/net/$interface/address" ||
        value=$(ip -o link show dev "$interface" | sed -n 's,.*link/ether \([^ ]*\).*,\1,p')
    echo "mac_address=$value"
    part work
} 2>/dev/null

mark_change() { [ ! -d "$folder" ] || true >"$folder/$1"; }

stop_unless_applied() { { [ -e "$folder/applied" ] && [ ! -e "$folder/undone" ]; } || exit 0; }

# Prints a note for the operator about a change or its undo.
note() {
    part note
    printf '%s\n' "$1"
    part work
}

try_to() { ("$@") || :; }

operation() { kept=$folder/$1; }

# Usage: run_own SCRIPT NAME=VALUE... An operator's script, which may leave processes behind.
run_own() {
    need_scratch
    own_script=$1
    shift
    (
        unset LC_ALL QUOTING_STYLE
        cd "${own_folder:-/}" && umask 022 && env PATH="${own_path:-$PATH}" "$@" sh -ec "$own_script"
    ) >"$scratch/output" 2>"$scratch/errors"
    own_status=$?
    part own
    cat "$scratch/output"
    tail -n 5 "$scratch/errors" >&2
    return "$own_status"
}

# Each takes the scripts that apply, check and undo, then the variables.

own_apply() {
    script=$1
    shift 3
    true >"$kept.partly" && run_own "$script" "$@" && rm -f "$kept.partly"
}

own_check() {
    script=$2
    shift 3
    run_own "$script" "$@" || fail 'its check does not find the change in effect'
}

own_undo() {
    check=$2 script=$3
    shift 3
    [ -n "$script" ] || return 0
    run_own "$check" "$@"
    if [ $? -eq 1 ]; then
        # A script that failed part-way may have had an effect, though its check fails.
        [ ! -e "$kept.partly" ] || run_own "$script" "$@" || note 'Its undo failed too, so a part of it may remain.'
        return 0
    fi
    run_own "$script" "$@" || exit
    run_own "$check" "$@"
    [ $? -eq 1 ] || fail 'its check does not confirm that the change is gone'
}
