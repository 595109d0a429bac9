# shellcheck shell=sh disable=SC2154
# Enables, stops and starts systemd's units. A HOME selects its owner's user manager, or if empty the system manager.

has_systemd() { [ -d /run/systemd/system ]; }

reload_units() { ! has_systemd || systemctl daemon-reload; }

# For the port rules of earlier releases, each of which enabled a unit of its own.
enable_check() { systemctl is-enabled --quiet -- "$1"; }
enable_undo() { ! systemctl is-enabled --quiet -- "$1" 2>/dev/null || systemctl disable --quiet -- "$1"; }

# Usage: manage HOME SYSTEMCTL_ARGUMENT...
manage() {
    managed_home=$1
    shift
    [ -n "$managed_home" ] || { systemctl "$@"; return; }
    owner=$(stat -L -c %u:%g "$managed_home") || return
    XDG_RUNTIME_DIR=/run/user/${owner%:*} timeout 30 setpriv --reuid "${owner%:*}" --regid "${owner#*:}" --clear-groups \
        systemctl --user "$@"
}

# Usage: is_live HOME UNIT. One that waits for its next restart is not "active", and still alive.
is_live() {
    has_systemd || return 1
    case $(manage "$1" is-active -- "$2" 2>/dev/null) in '' | inactive | failed | unknown) return 1 ;; esac
}

# Usage: unit_files DIRECTORY UNIT... Their files there, and the links that enable them.
unit_files() {
    unit_folder=$1
    shift
    part files
    case $unit_folder in */systemd/user) links=$unit_folder ;; *) links=/etc/systemd/system ;; esac
    for unit; do
        for file in "$unit_folder/$unit" "$unit_folder"/*.wants/"$unit" "$links"/*.wants/"$unit" "$links"/*.requires/"$unit"; do
            ! exists "$file" || printf '%s//\n' "$file"
        done
    done
}

# Each of the rest takes HOME UNIT...

# Comes before the units' files are moved, so that its undo comes after they are back.
live_units_apply() {
    home=$1
    shift
    for unit; do ! is_live "$home" "$unit" || printf '%s\n' "$unit"; done >"$kept.live"
}

live_units_check() { :; }

live_units_undo() {
    [ -s "$kept.live" ] || return 0
    manage "$1" daemon-reload || exit
    while read -r unit; do manage "$1" start --no-block -- "$unit" || exit; done <"$kept.live"
}

# Comes after their files are gone. The manager unloads them first, or it would run the attacker's ExecStop.
stop_units_apply() {
    home=$1
    shift
    ! has_systemd || manage "$home" daemon-reload 2>/dev/null
    for unit; do
        ! is_live "$home" "$unit" || manage "$home" kill --signal=KILL -- "$unit"
        ! is_live "$home" "$unit" || manage "$home" stop -- "$unit"
        ! has_systemd || manage "$home" reset-failed -- "$unit"
    done 2>/dev/null
    return 0
}

stop_units_check() {
    home=$1
    shift
    for unit; do ! is_live "$home" "$unit" || fail "$unit is still running"; done
}

stop_units_undo() { :; }
