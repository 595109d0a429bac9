# shellcheck shell=sh disable=SC2154
# Stops and ends processes. Each is named as PID:START, so one that reused the PID is not signalled.

# Stops the processes, then their children, so that none escapes by forking. Lists them all in $kept.all, and those
# that were running in $kept.stopped.
freeze() {
    true >>"$kept.all" && true >>"$kept.stopped" || exit
    generation_count=0
    while [ $# -gt 0 ]; do
        [ $((generation_count += 1)) -le 1000 ] || fail 'the processes still have running descendants after 1000 generations'
        parents=
        for identity; do
            is_alive "$identity" || continue
            echo "$identity" >>"$kept.all"
            [ "$state" = T ] || echo "$identity" >>"$kept.stopped"
            kill -s STOP "${identity%:*}" 2>/dev/null
            parents="$parents|${identity%:*}"
        done
        set --
        [ -n "$parents" ] || break
        for child in $(printf '%s\0' /proc/[0-9]*/status | xargs -0 grep -lsE "^PPid:[[:space:]]*(${parents#|})\$" | cut -d/ -f3); do
            ! read_process "$child" || set -- "$@" "$child:$started"
        done
    done
}

signal_listed() {
    [ -e "$2" ] || return 0
    while read -r identity; do
        ! is_alive "$identity" || kill -s "$1" "${identity%:*}" 2>/dev/null
    done <"$2"
    return 0
}

# Waits until each listed process is gone, or in the given state.
await_listed() {
    waited=0
    while read -r identity; do
        while is_alive "$identity" && [ "$state" != "$1" ]; do
            [ $((waited += 1)) -lt 100 ] || fail "process ${identity%:*} is still running"
            pause
        done
    done <"$kept.all"
}

suspend_apply() { freeze "$@"; }
suspend_check() { await_listed T; }
suspend_undo() { signal_listed CONT "$kept.stopped"; }

kill_apply() { freeze "$@" && signal_listed KILL "$kept.all"; }
kill_check() { await_listed gone; }
kill_undo() { signal_listed CONT "$kept.stopped"; }
