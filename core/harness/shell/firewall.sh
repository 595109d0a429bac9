# shellcheck shell=sh disable=SC2154
# Firewall rules, for either backend. The kernel ends a rule on time, whether or not Stair is running. A change's
# directory holds `rule` ("BACKEND NAME END", with END in seconds since the epoch, or 0), and the rulesets for a reboot.

firewall_facts() {
    part backend
    if has nft && nft list tables >/dev/null 2>&1; then
        echo nft
    elif has iptables-restore && iptables -w -n -L INPUT >/dev/null; then
        echo iptables
    fi
    part forwards
    for setting in ipv4/ip_forward ipv6/conf/all/forwarding; do
        # The kernel gives a shell no line break here, so read seems to fail.
        { read -r forwards <"/proc/sys/net/$setting"; echo "$forwards"; } 2>/dev/null
    done
    part boot
    printf '%s\n' "$boot_script"
    find_boot_directory
    part addresses
    awk '/32 host LOCAL/ { print previous; print } { previous = $0 }' /proc/net/fib_trie 2>/dev/null
    cat /proc/net/if_inet6 2>/dev/null
    return 0
}

# Usage: firewall_apply BACKEND NAME SECONDS RULESET IPV6_RULESET BOOT_SCRIPT. With 0 SECONDS the rule never expires.
firewall_apply() {
    clean_up_rules
    now=$(date +%s)
    end=$(($3 == 0 ? 0 : now + $3))
    "$1_load" "$2" "$end" "$4" "$5" || exit
    if ! cause=$({ echo "$1 $2 $end" >"$folder/rule" && store_rulesets "$4" "$5" "$6"; } 2>&1); then
        note "a reboot removes the rule: $cause"
        rm -f "$folder/ruleset" "$folder/ruleset6"
        clean_up_rules
    fi
}

# Usage: store_rulesets RULESET IPV6_RULESET BOOT_SCRIPT
store_rulesets() {
    [ -n "$3" ] || fail 'the path of the boot entry is protected'
    [ "$root" = "$state_root" ] || fail "$state_root is not writable"
    printf '%s\n' "$2" >"$folder/staged" && mv -f "$folder/staged" "$folder/ruleset6" &&
        printf '%s\n' "$1" >"$folder/staged" && mv -f "$folder/staged" "$folder/ruleset" && install_boot_entry "$3"
}

# Usage: firewall_check BACKEND NAME
firewall_check() { "$1_check" "$2"; }

# Usage: firewall_undo BACKEND NAME
firewall_undo() {
    "$1_unload" "$2" && delete_rule_record "$folder" || exit
    clean_up_rules
}

delete_rule_record() { rm -f "$1/ruleset" "$1/ruleset6" "$1/rule"; }

# A failure is reported, and does not stop the change that is being made.
clean_up_rules() {
    cause=$({ remove_expired_rules && remove_unused_boot_entry; } 2>&1) ||
        note "expired rules or their boot entry could not be removed: $cause"
}

# Usage: for_each_rule FUNCTION. Calls it with $rule_directory, $backend, $rule_name, $end and $now set.
for_each_rule() {
    now=$(date +%s)
    for record in "$state_root"/*/rule "$spare_root"/*/rule; do
        rule_directory=${record%/*}
        { [ -e "$record" ] && [ ! -e "$rule_directory/undone" ] && read -r backend rule_name end <"$record"; } || continue
        "$1" || return
    done
}

is_expired() { [ "$end" != 0 ] && [ "$end" -le "$now" ]; }

should_be_loaded() { [ -e "$rule_directory/applied" ] && ! is_expired; }

# shellcheck disable=SC2086 # Stair generates these names, and they hold no whitespace.
remove_expired_rules() {
    nft_names='' iptables_names='' expired_directories=''
    for_each_rule collect_expired_rule
    [ -z "$nft_names" ] || nft_unload $nft_names || return
    [ -z "$iptables_names" ] || iptables_unload $iptables_names || return
    for rule_directory in $expired_directories; do delete_rule_record "$rule_directory" || return; done
}

collect_expired_rule() {
    is_expired || return 0
    expired_directories="$expired_directories $rule_directory"
    case $backend in nft) nft_names="$nft_names $rule_name" ;; *) iptables_names="$iptables_names $rule_name" ;; esac
}

# Loads the stored rules for their remaining time: those for nft in one transaction, since each call reads all sets.
restore_rules() {
    loaded_rules=$(list_nft_rules)
    commands=$(for_each_rule print_stored_nft_rule) || return
    restore_status=0
    [ -z "$commands" ] || printf '%s\n' "$commands" | nft -f - || restore_status=1
    for_each_rule restore_iptables_rule
    return "$restore_status"
}

is_restorable() { [ "$backend" = "$1" ] && should_be_loaded && [ -e "$rule_directory/ruleset" ]; }

print_stored_nft_rule() {
    is_restorable nft || return 0
    case $loaded_rules in *"$rule_name "*) ;; *) cat "$rule_directory/ruleset" && print_nft_expiry "$rule_name" "$end" ;; esac
}

restore_iptables_rule() {
    is_restorable iptables || return 0
    (iptables_load "$rule_name" "$end" "$(cat "$rule_directory/ruleset")" "$(cat "$rule_directory/ruleset6")") ||
        restore_status=1
}

# Each argument is a filter for ss. Where the kernel cannot end a connection, the rule still lets nothing through it.
disconnect_apply() {
    has ss || return 0
    for filter; do
        case $(ss -K -t -n "$filter" 2>/dev/null) in *ESTAB*) was_connected=yes ;; esac
    done
    [ -z "${was_connected-}" ] || note 'open connections were cut'
}

disconnect_check() { :; }
disconnect_undo() { :; }

# The changes whose rules should be active and are not, as after a reload of the host's own firewall.
lapsed_rules() {
    part lapsed
    loaded_rules=$(list_nft_rules)
    for_each_rule print_lapsed_rule
}

print_lapsed_rule() {
    should_be_loaded || return 0
    ("${backend}_check" "$rule_name" "$loaded_rules") 2>/dev/null || echo "${rule_directory##*/}"
}
