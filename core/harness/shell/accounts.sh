# shellcheck shell=sh disable=SC2154
# Locks accounts. Their files are edited directly: not every host has usermod, which would also replace /etc/passwd-, the
# evidence of what the attacker added, and write to the log that the investigation reads.

account_column() { account=$1 awk -F: -v column="$2" '$1 == ENVIRON["account"] { print $column; exit }' "$3"; }

# An expired account is refused whatever the credential. One with no shadow entry cannot expire, and loses its shell.
choose_database() {
    locks=$state_root/locks/$1
    if [ "$(account_column "$1" 2 /etc/passwd)" = x ]; then
        database=/etc/shadow column=8 barred=1
    else
        database=/etc/passwd column=7 barred=/bin/false
    fi
    hash=$(account_column "$1" 2 "$database") now=$(account_column "$1" "$column" "$database")
}

write_account() {
    enter_plain_file "$database" || exit
    stage "$database"
    account=$1 hash=$2 value=$3 awk -F: -v OFS=: -v column="$column" \
        '$1 == ENVIRON["account"] { $2 = ENVIRON["hash"]; $column = ENVIRON["value"] } { print }' \
        "$kept.before" >"$kept.after" || exit
    put "$kept.after"
    rm -f "$kept.before" "$kept.after"
}

# Two incidents can hold one lock. The first records the original state, and the last lifts it.
lock_apply() {
    choose_database "$1"
    mkdir -p "$locks" && true >"$locks/holder.$change" || exit
    [ -e "$locks/before" ] && [ "$now" = "$barred" ] || printf '%s\n' "$now" >"$locks/before" || exit
    case $hash in !*) ;; *) true >"$locks/disabled-password" && hash=!$hash ;; esac
    write_account "$1" "$hash" "$barred"
}

lock_check() {
    choose_database "$1"
    case $hash:$now in !*:"$barred") ;; *) fail "$1 is not locked" ;; esac
}

lock_undo() {
    choose_database "$1"
    [ -e "$locks/holder.$change" ] || return 0
    for holder in "$locks"/holder.*; do
        if [ "$holder" != "$locks/holder.$change" ]; then
            note "$1 stays locked by another change"
            rm -f "$locks/holder.$change"
            return
        fi
    done
    if [ -e "$locks/before" ] && [ -n "$(account_column "$1" 1 "$database")" ]; then
        [ ! -e "$locks/disabled-password" ] || hash=${hash#!}
        [ "$now" != "$barred" ] || now=$(cat "$locks/before")
        write_account "$1" "$hash" "$now"
    fi
    rm -rf "$locks"
}

reload_accounts() { ! has nscd || nscd -i passwd -i group -i hosts >/dev/null 2>&1 || :; }

is_known_account() {
    part known
    ! id -u "$1" >/dev/null 2>&1 || echo yes
}

# Prints "small" for a directory that can be moved quickly.
folder_size() {
    part size
    ! { [ -d "$1" ] && [ ! -L "$1" ] && [ "$(timeout 10 du -sxk "$1" | cut -f1)" -lt 100000 ]; } 2>/dev/null || echo small
}
