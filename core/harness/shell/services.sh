# shellcheck shell=sh disable=SC2154,SC3013
# Finds, tests and reloads services. Only programs on the system's own path are ever run.

# The first process of each daemon that root runs under a matching name, outside containers.
masters() {
    for process in /proc/[0-9]*; do
        read -r name <"$process/comm" || continue
        # shellcheck disable=SC2254 # The argument is a pattern.
        case $name in $1) ;; *) continue ;; esac
        { [ "$process/root" -ef / ] && read_process "${process#/proc/}" && [ "$state" != Z ]; } || continue
        ! { read -r parent_name <"/proc/$parent/comm" && [ "$parent_name" = "$name" ]; } || continue
        grep -q '^Uid:[[:space:]]*0[[:space:]]' "$process/status" || continue
        # A session that outlived a restart of sshd has no sshd above it either.
        case $(tr '\0' ' ' <"$process/cmdline") in *'[listener]'*) ;; sshd:* | *'sshd -i '*) continue ;; esac
        echo "${process#/proc/}"
    done 2>/dev/null
}

# Runs a daemon's program with those of its running master's options that name its configuration.
# Usage: as_master PROGRAM LETTERS ARGUMENT...
as_master() {
    program=$1 letters=$2
    shift 2
    master=$(masters "$program" | head -n 1)
    for letter in $letters; do
        value=$(tr '\0' ' ' 2>/dev/null <"/proc/${master:-0}/cmdline" | sed -n "s/.* -$letter *\([^ ]*\).*/\1/p")
        [ -z "$value" ] || set -- "-$letter" "$value" "$@"
    done
    case $program in
    apache2) ! has apache2ctl || program=apache2ctl ;;
    esac
    (
        [ -z "$master" ] || cd "/proc/$master/cwd" 2>/dev/null || cd /
        umask 022
        "$(command -v "$program" || echo "$program")" "$@"
    )
}

apache_name() { if has apache2; then echo apache2; else echo httpd; fi; }
run_apache() { as_master "$(apache_name)" 'd f' "$@"; }
run_nginx() { as_master nginx 'p c' "$@"; }
run_sshd() { as_master sshd f "$@"; }

# With the argument "expected", a server that is installed and down counts if none is running.
web_configuration() {
    running=
    [ -z "$(masters nginx)" ] || running=nginx
    [ -z "$(masters "$(apache_name)")" ] || running="$running apache"
    if [ -z "$running" ] && [ "${1-}" = expected ]; then
        if has nginx; then running=nginx; elif has "$(apache_name)"; then running=apache; fi
    fi
    for server in $running; do
        part "$server"
        case $server in
        nginx) run_nginx -T 2>/dev/null || { part problem && run_nginx -t 2>&1; } ;;
        apache) run_apache -t -D DUMP_INCLUDES -D DUMP_RUN_CFG 2>/dev/null || { part problem && run_apache -t 2>&1; } ;;
        esac
    done
    return 0
}

sshd_options() {
    part sshd
    master=$(masters sshd | head -n 1)
    if [ -n "$master" ] || { has_systemd && has sshd; }; then
        # For an sshd that is not in use, a failure is no gap.
        run_sshd -T 2>/dev/null || { [ -z "$master" ] && ! is_live '' ssh.socket && ! is_live '' sshd.socket; } ||
            report_incomplete sshd
    fi
    part sshd-file
    file=$(tr '\0' ' ' 2>/dev/null <"/proc/${master:-0}/cmdline" | sed -n 's/.* -f *\([^ ]*\).*/\1/p')
    printf %s "$file"
    part sshd-key-files
    for file in "${file:-/etc/ssh/sshd_config}" /etc/ssh/sshd_config.d/*; do
        [ ! -f "$file" ] ||
            awk '{ sub(/=/, " "); gsub(/"/, ""); sub(/#.*/, "") } tolower($1) == "authorizedkeysfile" { $1 = ""; print }' "$file"
    done
    return 0
}

# Usage: run_redis ADDRESS PORT ARGUMENT...
run_redis() (
    address=$1 port=$2
    shift 2
    case $(timeout 5 redis-cli -h "$address" -p "$port" PING 2>&1) in *NOAUTH*)
        REDISCLI_AUTH=${redis_password:-$(sed -n 's/^requirepass *"*\([^"]*\)"*$/\1/p' /etc/redis/*.conf /etc/redis.conf 2>/dev/null | tail -n 1)}
        export REDISCLI_AUTH
        ;;
    esac
    timeout 5 redis-cli -h "$address" -p "$port" "$@" 2>&1
)

redis_options() {
    part redis
    run_redis "$1" "$2" CONFIG GET '*'
    part redis-file
    file=$(run_redis "$1" "$2" INFO server | sed -n 's/^config_file://p' | tr -d '\r\n')
    printf %s "$file"
    part redis-configured
    [ ! -f "$file" ] || sed -nE 's/^ *(dir|dbfilename) +"?([^"]*[^" ])"? *$/configured-\1\n\2/p' "$file"
}

postfix_options() {
    part postfix
    ! has postconf || [ -z "$(masters master)" ] || postconf -x config_directory inet_interfaces mynetworks mydestination \
        mydomain myorigin virtual_alias_domains virtual_mailbox_domains \
        relay_domains smtpd_relay_restrictions smtpd_recipient_restrictions smtpd_sasl_auth_enable 2>/dev/null ||
        report_incomplete postfix
    return 0
}

# Usage: postfix_option_check OPTION VALUE
postfix_option_check() {
    said=$(postconf -h "$1" 2>&1 | tail -n 1)
    [ "$said" = "$2" ] || fail "Postfix does not take $1 as given: $said"
}

reload_postfix() {
    said=$(postconf 2>&1 >/dev/null) || fail "Postfix rejects the configuration: $said"
    restart_if_stopped postfix master
    for master in $(masters master); do
        kill -s HUP "$master" || return
        pause
        is_running master || fail_as_stopped postfix
    done
}

list_mail_queue() {
    if has postqueue; then
        [ -z "$(masters master)" ] || timeout "$1" postqueue -p
    elif has exim4 || has exim; then
        timeout "$1" "$(command -v exim4 || command -v exim)" -bp
    fi 2>/dev/null
}

# Usage: mail_queue SECONDS BYTES
mail_queue() {
    part mail
    { list_mail_queue "$1" || report_incomplete mail; } | head -c "$2"
}

children() { grep -ls "^PPid:[[:space:]]*$1\$" /proc/[0-9]*/status | cut -d/ -f3; }

is_running() { [ -n "$(masters "$1")" ]; }

# Runs a command until it succeeds, for at most 200 pauses.
wait_until() {
    attempt_count=0
    until "$@"; do
        [ $((attempt_count += 1)) -lt 200 ] || return 1
        pause
    done
}

# The marker makes the reload that follows the change's undo start the service again.
fail_as_stopped() {
    mark_change "stopped-$1"
    fail "$1 did not come back after its reload"
}

# Usage: restart_if_stopped SERVICE PATTERN
restart_if_stopped() {
    { [ -e "${folder-}/stopped-$1" ] && ! is_running "$2"; } || return 0
    restart_apply "$1"
    wait_until is_running "$2" || fail "$1 did not start again"
}

# Usage: has_new_worker MASTER OLD_WORKERS
has_new_worker() { children "$1" | grep -qvxF -e "$2"; }

# Signals each master, waits until its workers have been replaced or have stopped taking requests, and verifies that
# the service still runs.
# Usage: replace_workers PATTERN SIGNAL SERVICE
replace_workers() {
    restart_if_stopped "$3" "$1"
    for master in $(masters "$1"); do
        workers=$(children "$master")
        kill -s "$2" "$master" || return
        waited=0
        for worker in $workers; do
            while [ $((waited += 1)) -lt 60 ] && read_process "$worker" && [ "$state" != Z ]; do
                ! grep -qas 'shutting down' "/proc/$worker/cmdline" || break
                pause
            done
        done
        wait_until is_running "$1" || fail_as_stopped "$3"
        # nginx keeps its old workers if it cannot apply a configuration that passed its test.
        [ "$3" != nginx ] || [ -z "$workers" ] || wait_until has_new_worker "$master" "$workers" ||
            fail 'nginx did not load the configuration; see its error log'
    done
    return 0
}

# Each of these tests the configuration first.

reload_nginx() {
    said=$(run_nginx -t 2>&1) || fail "nginx rejects the configuration: $said"
    replace_workers nginx HUP nginx
}

reload_apache() {
    said=$(run_apache -t 2>&1) || fail "Apache rejects the configuration: $said"
    replace_workers "$(apache_name)" USR1 apache
}

# Prints the inodes of a process's listening TCP sockets.
list_listeners() {
    # shellcheck disable=SC2012 # Only the targets of the links are used.
    { ls -l "/proc/$1/fd"; cat "/proc/$1/net/tcp" "/proc/$1/net/tcp6"; } 2>/dev/null |
        awk '$NF ~ /^socket:/ { held[$NF] } $4 == "0A" && (("socket:[" $10 "]") in held) { print $10 }'
}

list_sshd_listeners() { for listener in $(masters sshd); do list_listeners "$listener" | sed "s/^/$listener:/"; done; }

has_new_sshd_listener() { list_sshd_listeners | grep -qvxF -e "${1:-none}"; }

# Whether the process that started a daemon holds its listening socket. After SIGHUP, sshd could not bind that port.
is_socket_activated() {
    inodes=$(list_listeners "$1")
    [ -n "$inodes" ] && read_process "$1" && list_listeners "$parent" | grep -qxF -e "$inodes"
}

# Sets $unit to the systemd service whose main process is PID, if restarting it leaves open sessions alive.
find_restartable_unit() {
    unit=$(sed -n 's,.*/\([^/]*\)\.service$,\1,p' "/proc/$1/cgroup" | head -n 1)
    { has_systemd && [ "$(systemctl show -p MainPID -- "$unit.service" 2>/dev/null)" = "MainPID=$1" ]; } ||
        fail 'sshd is socket-activated outside systemd, so a reload would end it; change and restart it manually'
    [ "$(systemctl show -p KillMode -- "$unit.service")" = KillMode=process ] ||
        ! grep -q "/$unit\.service\$" /proc/self/cgroup ||
        fail "sshd is socket-activated, and restarting $unit.service would end Stair's session; set KillMode=process"
}

check_sshd_reloadable() {
    for master in $(masters sshd); do
        ! is_socket_activated "$master" || find_restartable_unit "$master"
    done
}

# An sshd that is started for each connection has no master, and reads its configuration each time.
reload_sshd() {
    restart_if_stopped sshd sshd
    said=$(run_sshd -t 2>&1) || fail "sshd rejects the configuration: $said"
    for master in $(masters sshd); do
        old_listeners=$(list_sshd_listeners)
        if is_socket_activated "$master"; then
            find_restartable_unit "$master"
            control_service reset-failed
            control_service restart || fail_as_stopped sshd
        else
            kill -s HUP "$master" || return
        fi
        # It re-executes itself, and briefly nothing listens.
        wait_until has_new_sshd_listener "$old_listeners" || fail_as_stopped sshd
    done
}

php_settings() {
    part settings
    for file in /etc/php/*/fpm/php.ini /etc/php/*/apache2/php.ini /etc/php*/php.ini /etc/php.ini /usr/local/etc/php/php.ini; do
        name_file "$file"
    done
    return 0
}

reload_php() {
    for master in $(masters 'php*fpm*'); do
        read -r program <"/proc/$master/comm"
        ! has "$program" || said=$("$program" -t 2>&1) || fail "PHP rejects the configuration: $said"
    done
    replace_workers 'php*fpm*' USR2 php
    restart_if_stopped apache "$(apache_name)"
    [ -z "$(masters "$(apache_name)")" ] || reload_apache
}

# Sets $unit to the name that this host's init system has for a service.
find_service() {
    case $1 in
    ssh | sshd) names='ssh sshd' ;;
    apache | apache2 | httpd) names='apache2 httpd' ;;
    cron | crond) names='cron crond' ;;
    redis | redis-server) names='redis-server redis' ;;
    mysql | mariadb) names='mariadb mysql mysqld' ;;
    php | php-fpm) names=$(cd /etc/init.d 2>/dev/null && echo php*fpm* php-fpm) ;;
    *) names= ;;
    esac
    for unit in "$1" $names; do
        if has_systemd; then
            systemctl cat -- "$unit.service" >/dev/null 2>&1 && return
        else
            [ -x "/etc/init.d/$unit" ] && return
        fi
    done
    fail "the host has no service called $1"
}

# What it starts inherits neither our environment nor our pipes.
control_service() {
    need_scratch
    if has_systemd; then set -- systemctl "$1" -- "$unit.service"; else set -- "/etc/init.d/$unit" "$1"; fi
    ! has setsid || set -- setsid "$@"
    (cd / && umask 022 && env -i PATH="$PATH" "$@" >"$scratch/said" 2>&1 </dev/null)
}

restart_apply() {
    find_service "$1"
    case $unit in
    nginx) said=$(run_nginx -t 2>&1) ;;
    ssh | sshd) mkdir -p /run/sshd && said=$(run_sshd -t 2>&1) ;;
    apache2 | httpd) said=$(run_apache -t 2>&1) ;;
    esac || fail "$1 was left as it is, since it rejects its configuration: $said"
    # systemd refuses to start a unit that has crashed too often.
    ! has_systemd || control_service reset-failed
    control_service restart || fail "$1 did not restart: $(tail -n 5 "$scratch/said")"
}

restart_check() {
    find_service "$1"
    for _ in 1 2 3 4 5; do
        control_service status && return
        sleep 0.5
    done
    fail "$1 is not running: $(tail -n 5 "$scratch/said")"
}

restart_undo() { :; }

# Usage: sshd_option_check USER OPTION
sshd_option_check() {
    run_sshd -T -C "user=$1,host=client,addr=192.0.2.1" | grep -qixF -e "$2" ||
        fail "sshd does not use \"$2\" for $1, because another line overrides it"
}

# Usage: redis_option_apply ADDRESS PORT OPTION VALUE. Values stay off command lines, since one may be a password.
redis_option_apply() {
    run_redis "$1" "$2" CONFIG GET "$3" | sed 1d >"$kept.before" && printf '%s\n' "$4" >"$kept.after" || exit
    redis_set "$1" "$2" "$3" "$kept.after"
}

redis_set() {
    said=$(printf %s "$(cat "$4")" | run_redis "$1" "$2" -x CONFIG SET "$3")
    [ "$said" = OK ] || fail "Redis refused to set $3: $said"
}

redis_option_check() {
    [ "$3" != requirepass ] || redis_password=$(cat "$kept.after")
    [ "$(run_redis "$1" "$2" CONFIG GET "$3" | sed 1d)" = "$(cat "$kept.after")" ] || fail "Redis does not show the new $3"
}

redis_option_undo() {
    [ -f "$kept.after" ] || return 0
    [ "$3" != requirepass ] || redis_password=$(cat "$kept.after")
    [ "$(run_redis "$1" "$2" CONFIG GET "$3" | sed 1d)" != "$(cat "$kept.before")" ] || return 0
    redis_set "$1" "$2" "$3" "$kept.before"
}

# Copies the queue's files of these messages, in case one was not the attacker's.
keep_mail() {
    if has postsuper; then
        spool=$(postconf -h queue_directory)
    else
        spool=$("$(command -v exim4 || command -v exim)" -bP spool_directory) && spool=${spool#*= }
    fi || exit
    mkdir -p "$kept.mail" && printf '%s\n' "$@" >"$kept.ids" || exit
    # shellcheck disable=SC2016
    find "$spool/" -type f ! -path '*/defer/*' ! -path '*/msglog/*' | grep -wFf "$kept.ids" | tr '\n' '\0' |
        xargs -0 sh -c 'cp -p "$@" "$0"' "$kept.mail" 2>/dev/null ||
        note 'Some of the messages could not be copied first.'
}

purge_apply() {
    keep_mail "$@"
    if has postsuper; then
        printf '%s\n' "$@" | postsuper -d - 2>/dev/null
    else
        on_each "$(command -v exim4 || command -v exim) -Mrm" "$@" >/dev/null
    fi
}

purge_check() {
    need_scratch
    printf '%s\n' "$@" >"$scratch/purged"
    queued_count=$({ list_mail_queue 60 || true >"$scratch/failed"; } | grep -cwFf "$scratch/purged")
    [ ! -e "$scratch/failed" ] || fail 'the mail queue could not be listed'
    [ "$queued_count" = 0 ] || fail 'some of the messages are still queued'
}

purge_undo() { :; }
