# shellcheck shell=sh
# The fallback for hosts without nft. Each change has chains of its own, which start with a match on its expiry time.

iptables_programs() {
    echo iptables
    if has ip6tables && ip6tables -w -n -L INPUT >/dev/null 2>&1; then
        echo ip6tables
    elif grep -Eqs '^([0-9a-f]+ +){3}00 ' /proc/net/if_inet6 && [ "${1-}" = all ]; then
        fail 'the host has IPv6 and no working ip6tables'
    fi
}

# Usage: iptables_load NAME END IPV4_RULESET IPV6_RULESET
iptables_load() {
    programs=$(iptables_programs all) || exit
    until=$(date -u -d "@$2" +%Y-%m-%dT%H:%M:%S) || exit
    for program in $programs; do
        case $program in iptables) rules=$3 ;; *) rules=$4 ;; esac
        printf '%s\n' "$rules" | sed "s/@UNTIL@/$until/" | "$program-restore" --noflush || exit
        for hook in INPUT FORWARD OUTPUT; do
            "$program" -w -C "$hook" -j "$1_$hook" 2>/dev/null || "$program" -w -I "$hook" -j "$1_$hook" || exit
        done
    done
}

iptables_check() {
    for program in $(iptables_programs); do
        for hook in INPUT FORWARD OUTPUT; do
            "$program" -w -C "$hook" -j "$1_$hook" 2>/dev/null || fail 'the firewall rule is not in force'
        done
    done
    iptables -w -S "$1_INPUT" | awk -v now="$(date -u +%Y-%m-%dT%H:%M:%S)" \
        '{ for (i = 1; i < NF; i++) if ($i == "--datestart" && $(i + 1) <= now) exit 1 }' || fail 'the firewall rule has expired'
}

# Usage: iptables_unload NAME...
iptables_unload() {
    iptables -w -n -L INPUT >/dev/null || exit
    for program in $(iptables_programs); do
        for prefix; do
            for hook in INPUT FORWARD OUTPUT; do
                "$program" -w -n -L "${prefix}_$hook" >/dev/null 2>&1 || continue
                while "$program" -w -D "$hook" -j "${prefix}_$hook" 2>/dev/null; do :; done
                "$program" -w -F "${prefix}_$hook" && "$program" -w -X "${prefix}_$hook" || exit
            done
        done
    done
}
