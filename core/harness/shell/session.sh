# shellcheck shell=sh
# What every request needs. The files of this directory are loaded into one shell on the host, once per connection.

PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
PATH=$PATH:/usr/local/nginx/sbin:/usr/local/openresty/nginx/sbin:/opt/nginx/sbin:/usr/local/apache2/bin
export PATH LC_ALL=C QUOTING_STYLE=literal
unset CDPATH
umask 077
cd / || exit

# Runs a script. Its output is framed by a delimiter that nothing on the host can know beforehand.
serve() {
    mark=$1
    { errors=$( (eval "$2") 2>&1 >&3 3>&- </dev/null); } 3>&1
    printf '\n%s status\n%s\n%s errors\n%s\n%s end\n' "$mark" "$?" "$mark" "$errors" "$mark"
}

part() { printf '\n%s %s\n' "$mark" "$1"; }

has() { command -v "$1" >/dev/null 2>&1; }

fail() {
    printf '%s\n' "$1" >&2
    exit 1
}

# Exits with the status of a guard's refusal.
refuse() {
    printf '%s\n' "$1" >&2
    exit 77
}

exists() { [ -e "$1" ] || [ -L "$1" ]; }

pause() { sleep 0.05 2>/dev/null || sleep 1; }

# Sets $scratch to a private directory, in memory so that a full disk does not stop an investigation.
need_scratch() {
    [ -z "${scratch-}" ] || return 0
    scratch=$(mktemp -d /dev/shm/.stair.XXXXXX 2>/dev/null || mktemp -d /tmp/.stair.XXXXXX) || exit
    trap 'rm -rf "$scratch"' EXIT
    trap exit PIPE HUP TERM
}

# Runs a command on any number of files.
on_each() {
    each_command=$1
    shift
    # shellcheck disable=SC2086 # The command is our own, with its options.
    [ $# -eq 0 ] || printf '%s\0' "$@" | xargs -0 $each_command
}

# One part for each file, holding its start or its end, from a single process. A file that cannot be read is empty.
# Usage: excerpts head|tail BYTES PART FILE...
excerpts() {
    need_scratch
    excerpt_command="$1 -q -c $2"
    part "$3" >"$scratch/separator"
    shift 3
    # shellcheck disable=SC2086
    [ $# -eq 0 ] || for file; do printf '%s\0%s\0' "$scratch/separator" "$file"; done | xargs -0 $excerpt_command
    return 0
}

# Sets $real to a path with no symbolic link in it.
canonical() {
    if [ -L "$1" ]; then
        real=$(readlink -f "$1" && echo .) || return
        real=${real%??}
    elif [ -d "$1" ]; then
        cd -P "$1" && real=$PWD
    else
        [ -e "$1" ] && cd -P "${1%/*}/" && real=${PWD%/}/${1##*/}
    fi 2>/dev/null
}

# Sets $started to a process's start time and $state to its state.
read_process() {
    stat_text=
    { while IFS= read -r stat_line; do stat_text=$stat_line; done <"/proc/$1/stat"; } 2>/dev/null
    [ -n "$stat_text" ] || return 1
    # shellcheck disable=SC2086
    set -- ${stat_text##*) }
    # shellcheck disable=SC2034 # Read by the callers.
    state=$1 parent=$2 started=${20}
}

# Whether PID:START is still running.
is_alive() { read_process "${1%:*}" && [ "$started" = "${1#*:}" ] && [ "$state" != Z ]; }
