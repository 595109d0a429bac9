# shellcheck shell=sh disable=SC2154
# All changes share one table, since Linux allows only 1,024 base chains for each hook. A change owns the sets and
# chains whose names start with its NAME. Earlier releases made a table called NAME, which is still checked and deleted.

nft_table='inet stair_firewall'

# Prints "NAME active" or "NAME expired" for each change that a base chain jumps to.
list_nft_rules() {
    nft "list table $nft_table" 2>/dev/null | awk '
        $1 == "set" || $1 == "chain" { object = $2 }
        $1 == "elements" && sub(/_in_force$/, "", object) { active[object] = 1 }
        $1 == "jump" { name = $2; sub(/_[a-z]+$/, "", name); attached[name] = 1 }
        END { for (name in attached) print name, ((name in active) ? "active" : "expired") }'
}

# Usage: print_nft_expiry NAME END. The days are separate, since nft rejects a large number of seconds.
print_nft_expiry() {
    element_timeout=
    if [ "$2" != 0 ]; then
        remaining=$(($2 > now ? $2 - now : 1))
        element_timeout=" timeout $((remaining / 86400))d$((remaining % 86400))s"
    fi
    echo "add element $nft_table $1_in_force { ipv4$element_timeout, ipv6$element_timeout }"
}

# Usage: nft_load NAME END RULESET. One transaction; a first load deletes nothing, which would wait for the kernel.
nft_load() {
    {
        if [ -e "$folder/applied" ]; then
            list_nft_rules | grep -q "^$1 " || printf '%s\n' "$3"
            printf 'flush set %s %s_in_force\ntable inet %s\ndelete table inet %s\n' "$nft_table" "$1" "$1" "$1"
        else
            printf '%s\n' "$3"
        fi
        print_nft_expiry "$1" "$2"
    } | nft -f -
}

# Usage: nft_check NAME [LISTING], where LISTING is the output of list_nft_rules.
nft_check() {
    case ${2-$(list_nft_rules)} in *"$1 active"*) return 0 ;; esac
    case $(nft list set inet "$1" in_force 2>&1) in *elements*) ;; *) fail 'the firewall rule is not in force' ;; esac
}

# Usage: nft_unload NAME... The shared table is deleted with its last change.
nft_unload() {
    tables=$(nft list tables) || exit
    listing=
    case $tables in *"table $nft_table"*) listing=$(nft -a "list table $nft_table") || exit ;; esac
    commands=$({ printf 'select %s\n' "$@" && printf '%s\n' "$tables" "$listing"; } | awk -v table="$nft_table" '
        function is_selected(object, words) { split(object, words, "_"); return (words[1] "_" words[2]) in selected }
        $1 == "select" { selected[$2] = 1 }
        $1 == "table" && $2 == "inet" && ($3 in selected) { print "delete table inet", $3 }
        $1 == "table" && $2 " " $3 == table { has_table = 1 }
        $1 == "chain" { chain = $2 }
        $1 == "chain" && is_selected($2) { flushes = flushes "flush chain " table " " $2 "\n" }
        ($1 == "chain" || $1 == "set") && is_selected($2) { deletions = deletions "delete " $1 " " table " " $2 "\n" }
        $1 == "jump" && is_selected($2) { jumps = jumps "delete rule " table " " chain " handle " $NF "\n"; next }
        $1 == "jump" { is_in_use = 1 }
        END { if (has_table && !is_in_use) print "delete table", table; else printf "%s%s%s", jumps, flushes, deletions }
    ') || exit
    [ -z "$commands" ] || printf '%s\n' "$commands" | nft -f -
}
