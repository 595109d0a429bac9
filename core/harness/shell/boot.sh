# shellcheck shell=sh disable=SC2154,SC2034
# The boot entry: a script that loads the stored firewall rules at boot and removes the expired ones every hour. It is
# installed with the first stored rule and removed with the last.

boot_script=/etc/stair-firewall.sh
boot_remark='Added by Stair for its firewall rules, and removed with the last of them'
unit_directory=/etc/systemd/system

# Prints the directory in which this host takes a boot entry, or nothing.
find_boot_directory() {
    if [ -d /run/systemd/system ]; then
        echo "$unit_directory"
    elif [ -d /etc/cron.d ] && { has cron || has crond; }; then
        echo /etc/cron.d
    elif [ -d /etc/local.d ] && rc-update show default 2>/dev/null | grep -qw local; then
        echo /etc/local.d
    fi
}

# Usage: install_file PATH MODE LINE... `put` journals the file, so a survey omits it until someone else modifies it.
install_file() {
    installed_path=$1 installed_mode=$2
    shift 2
    ! printf '%s\n' "$@" | cmp -s - "$installed_path" || return 0
    enter "$installed_path" || fail "the directory of $installed_path does not exist"
    printf '%s\n' "$@" >"$folder/staged" && chmod "$installed_mode" "$folder/staged" || exit
    put_labelled "$folder/staged"
    rm -f "$folder/staged"
}

# Usage: link_unit UNIT TARGET
link_unit() {
    [ -L "$unit_directory/$2.wants/$1" ] ||
        { (umask 022 && mkdir -p "$unit_directory/$2.wants") && ln -s "$unit_directory/$1" "$unit_directory/$2.wants/$1"; }
}

install_units() {
    install_file "$unit_directory/stair-firewall.service" 644 '[Unit]' "Description=$boot_remark" \
        'After=nftables.service netfilter-persistent.service iptables.service ip6tables.service firewalld.service ufw.service' \
        'Before=network.target' "RequiresMountsFor=$state_root" \
        '[Service]' 'Type=oneshot' "ExecStart=/bin/sh $boot_script restore"
    install_file "$unit_directory/stair-firewall-expiry.service" 644 '[Unit]' "Description=$boot_remark" \
        '[Service]' 'Type=oneshot' "ExecStart=/bin/sh $boot_script expire"
    install_file "$unit_directory/stair-firewall-expiry.timer" 644 '[Unit]' "Description=$boot_remark" \
        '[Timer]' 'OnCalendar=hourly'
    link_unit stair-firewall.service multi-user.target && link_unit stair-firewall-expiry.timer timers.target || exit
    systemctl is-active --quiet stair-firewall-expiry.timer ||
        { systemctl daemon-reload && systemctl start stair-firewall-expiry.timer; }
}

# Usage: install_boot_entry SCRIPT. Call it in a subshell.
install_boot_entry() {
    keep_attributes=yes
    boot_directory=$(find_boot_directory)
    [ -n "$boot_directory" ] || fail 'the host has no systemd, cron or OpenRC local service'
    install_file "$boot_script" 600 "# $boot_remark" "$1"
    case $boot_directory in
    /etc/cron.d)
        install_file /etc/cron.d/stair-firewall 644 "# $boot_remark" \
            "@reboot root /bin/sh $boot_script restore" "@hourly root /bin/sh $boot_script expire"
        ;;
    /etc/local.d)
        install_file /etc/local.d/stair-firewall.start 700 '#!/bin/sh' "exec /bin/sh $boot_script restore"
        [ ! -d /etc/periodic/hourly ] ||
            install_file /etc/periodic/hourly/stair-firewall 700 '#!/bin/sh' "exec /bin/sh $boot_script expire"
        ;;
    *) install_units ;;
    esac
}

remove_unused_boot_entry() {
    [ -e "$boot_script" ] || return 0
    for ruleset in "$state_root"/*/ruleset; do
        [ ! -e "$ruleset" ] || return 0
    done
    if [ -d /run/systemd/system ] && systemctl is-active --quiet stair-firewall-expiry.timer; then
        systemctl stop stair-firewall-expiry.timer || return
    fi
    for unit in stair-firewall.service stair-firewall-expiry.service stair-firewall-expiry.timer; do
        rm -f "$unit_directory"/*.wants/"$unit" "$unit_directory/$unit" || return
    done
    rm -f /etc/cron.d/stair-firewall /etc/local.d/stair-firewall.start /etc/periodic/hourly/stair-firewall || return
    [ ! -d /run/systemd/system ] || systemctl daemon-reload || return
    rm -f "$boot_script"
}

# Usage: run_boot_script restore|expire
run_boot_script() {
    lock_host
    exit_status=0
    [ "$1" != restore ] || restore_rules || exit_status=1
    (remove_expired_rules) && remove_unused_boot_entry || exit_status=1
    exit "$exit_status"
}
