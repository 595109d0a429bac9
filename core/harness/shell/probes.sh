# shellcheck shell=sh
# Probes services with whichever client the host has.

# Prints an HTTP status, "up", "down", or "unknown" if the host has no client.
# Usage: probe tcp|http|https ADDRESS PORT HOST_HEADER TARGET
probe() {
    case $2 in *:*) authority="[$2]:$3" ;; *) authority=$2:$3 ;; esac
    seconds=${probe_seconds:-5}
    # bash starts several times as fast as curl.
    if [ "$1" = http ] && has bash; then
        # shellcheck disable=SC2016
        answer=$(timeout "$seconds" bash --norc -c 'exec 3<>"/dev/tcp/$0/$1" &&
            printf "GET %s HTTP/1.1\r\nHost: %s\r\nUser-Agent: stair-check\r\nAccept: */*\r\nConnection: close\r\n\r\n" "$3" "$2" >&3 &&
            while read -r protocol status _ <&3; do
                case $protocol:$status in HTTP/*:[2-9]??*) echo "${status:0:3}" && break ;; esac
            done' "$2" "$3" "$4" "$5")
    elif [ "$1" != tcp ] && has curl; then
        answer=$(curl -q -sgk --noproxy '*' --path-as-is -m "$seconds" -o /dev/null -w '%{http_code}' -A stair-check \
            -H "Host: $4" "$1://$authority$5")
    elif [ "$1" = http ] && has wget; then
        answer=$(no_proxy=$2 timeout "$seconds" wget -S -O /dev/null -U stair-check --header "Host: $4" "http://$authority$5" 2>&1 |
            awk '$1 ~ /^HTTP\// && $2 ~ /^[0-9]+$/ { print $2; exit }')
    elif has bash; then
        # shellcheck disable=SC2016
        answer=$(timeout "$seconds" bash --norc -c 'exec 3<>"/dev/tcp/$0/$1" && echo up' "$2" "$3")
    elif has nc; then
        # One that has no -z disconnects at the end of its input.
        only_connect=$(nc -h 2>&1 | grep -o '^[[:space:]]*-z' | tr -d ' \t')
        # shellcheck disable=SC2086
        answer=$(nc $only_connect -w "$seconds" "$2" "$3" >/dev/null && echo up)
    else
        answer=unknown
    fi 2>/dev/null
    case $answer in '' | 000) echo down ;; *) echo "$answer" ;; esac
}

# Probes in parallel: five arguments for each.
probe_all() {
    part probes
    index=0
    while [ $# -ge 5 ]; do
        { printf '%s %s\n' "$index" "$(probe "$1" "$2" "$3" "$4" "$5")"; } &
        index=$((index + 1))
        shift 5
    done
    wait
}

# Usage: refused_check, then the arguments of probe. A reload takes a moment.
refused_check() {
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        status=$(probe "$@")
        case $status in
        403) return 0 ;;
        up | unknown) note 'The host has no curl to send a request with, so the refusal was not seen.'; return 0 ;;
        esac
        sleep 0.3
    done
    fail "a request that the rule should refuse was answered with $status"
}

# A port that is filtered gives no response at all, so the timeout is short.
probe_briefly() {
    probe_seconds=1
    probe_all "$@"
}
