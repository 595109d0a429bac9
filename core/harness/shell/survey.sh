# shellcheck shell=sh disable=SC2154
# Reads facts. No path holds two slashes, so "//" and a line break end a record whatever a file is called.

# Tells the caller that the result called NAME lacks something, so that it records a coverage gap.
report_incomplete() { printf '\nstair-incomplete: %s\n' "$1" >&2; }

# Usage: survey_basics TABLE_BYTES
survey_basics() {
    part hostname
    cat /proc/sys/kernel/hostname
    part clock
    date '+%z %s.%N'
    cat /proc/uptime
    part zone
    tail -n 1 /etc/localtime 2>/dev/null | head -c 100
    part shell
    echo $$
    excerpts head "$1" basics /proc/net/fib_trie /proc/net/if_inet6 /proc/mounts /etc/passwd /etc/passwd- /etc/group
    part shadow
    [ ! -e /etc/shadow ] || awk -F: '{ print $1 ":" substr($2, 1, 2) ":" $3 }' /etc/shadow || report_incomplete shadow
    part locked
    ls -d /var/lib/stair/locks/*/disabled-password 2>/dev/null
    part touched
    cat /var/lib/stair/touched /run/stair/touched 2>/dev/null
    return 0
}

# Usage: survey_processes DETAIL_BYTES TABLE_BYTES
survey_processes() {
    detail_bytes=$1 table_bytes=$2
    part capabilities
    awk '$1 == "CapEff:" { print $2 }' /proc/self/status
    set -- /proc/[0-9]*
    for item in stat status cmdline environ loginuid; do
        # shellcheck disable=SC2046 # Only digits.
        excerpts head "$detail_bytes" "$item" $(printf "%s/$item\n" "$@")
    done
    part links
    # Reading a link also fails when its process has just ended. A denial shows in the errors for environ.
    on_each 'stat -c %N//' /proc/[0-9]*/exe /proc/[0-9]*/cwd /proc/[0-9]*/ns/pid /proc/[0-9]*/fd/* 2>/dev/null | head -c "$table_bytes"
    excerpts head "$table_bytes" sockets /proc/net/tcp /proc/net/tcp6 /proc/net/udp /proc/net/udp6
}

# For each path, a part that lists it if it is a file, or else the files in it and in its directories.
expand_paths() {
    for path; do
        part expanded
        if [ -d "$path" ]; then
            { [ -r "$path" ] && [ -e "$path/." ]; } || printf '%s: Permission denied\n' "$path" >&2
            for file in "$path"/* "$path"/.[!.]* "$path"/*/*; do name_file "$file"; done
        elif exists "$path"; then
            name_file "$path"
        else
            # A path under a directory that cannot be searched only seems to be absent.
            ancestor=${path%/*}
            until [ -z "$ancestor" ] || exists "$ancestor"; do ancestor=${ancestor%/*}; done
            [ ! -d "$ancestor" ] || [ -e "$ancestor/." ] || printf '%s: Permission denied\n' "$ancestor" >&2
        fi
    done
}

# For each path, a part with its canonical path if it is a regular file, or else link, other, absent or nothing.
examine_paths() {
    for path; do
        part examined
        if [ -L "$path" ]; then
            printf link
        elif [ -f "$path" ]; then
            ! canonical "$path" || printf %s "$real"
        elif [ -e "$path" ]; then
            printf other
        else
            case $(stat -c '' "$path" 2>&1) in *': No such file or directory' | *': Not a directory') printf absent ;; esac
        fi
    done
}

name_file() { ! { [ -f "$1" ] && canonical "$1"; } || printf '%s//\n' "$real"; }

resolve_paths() {
    for path; do
        part resolved
        ! canonical "$path" || printf %s "$real"
    done
}

resolve_files() {
    for path; do
        part resolved
        ! { [ -f "$path" ] && canonical "$path"; } || printf %s "$real"
    done
}

# Usage: list_files SECONDS BYTES FIND_ARGUMENT...
list_files() {
    part listed
    seconds=$1 bytes=$2
    shift 2
    set -- find "$@" -exec stat -c '%Z %f %s %n//' {} +
    ! has timeout || set -- timeout "$seconds" "$@"
    # Status 1 comes with an error message for each path.
    { "$@" || [ $? -eq 1 ] || report_incomplete listed; } | head -c "$bytes"
}

# For each file, a part with the TEXTS (one on each line) that occur in its first or last BYTES.
# Usage: search_excerpts head|tail BYTES TEXTS FILE...
search_excerpts() {
    need_scratch
    program=$1 bytes=$2
    printf '%s matches\n%s\n' "$mark" "$3" >"$scratch/texts" || exit
    shift 3
    # The empty line keeps a part's header apart from the one before it.
    excerpts "$program" "$bytes" matches "$@" | tr '\0' '\n' | grep -a -o -F -f "$scratch/texts" | awk '{ print ""; print }'
}

describe_files() {
    part described
    TZ=UTC0 on_each 'stat -c %f|%u|%s|%i|%z|%y|%w|%n//' "$@"
    return 0
}

# Usage: digests PROGRAM FILE... A name that would break the line is hashed by itself.
digests() {
    program=$1
    shift
    part "$program"
    for file; do
        case $file in *"
"* | *\\* | *"$carriage_return"*) ;; *) printf '%s\0' "$file" ;; esac
    done | xargs -0 "$program" /dev/null | sed 's,$,//,'
    for file; do
        case $file in *"
"* | *\\* | *"$carriage_return"*) digest=$("$program" <"$file") && printf '%s  %s//\n' "${digest%% *}" "$file" ;; esac
    done
    return 0
}
carriage_return=$(printf '\r')

# Prints "DIGEST INSTALLED PATH" for each of the files that a package owns. Directories that /usr merged count as one.
package_records() {
    need_scratch
    printf '%s\n' "$@" >"$scratch/wanted"
    part packages
    {
        if [ -d /var/lib/dpkg/info ]; then
            on_each 'stat -c @%Z:%n' /var/lib/dpkg/info/*.md5sums
            on_each 'grep -H .' /var/lib/dpkg/info/*.md5sums
            awk '/^ \/[^ ]* [0-9a-f]+/ { print $2, 0, $1 }' /var/lib/dpkg/status
            awk '{ print $1, 0, $2 }' /var/lib/ucf/hashfile
        elif [ -f /lib/apk/db/installed ]; then
            # Its database has no time for each package, so every changed file is compared.
            awk '/^F:/ { folder = substr($0, 3) } /^R:/ { file = substr($0, 3) }
                /^Z:/ { print substr($0, 3), 0, "/" folder "/" file }' /lib/apk/db/installed
        elif has rpm; then
            rpm -qa --qf '[%{FILEDIGESTS} %{=INSTALLTIME} %{FILENAMES}\n]' | grep -v '^ '
        fi
    } 2>/dev/null | awk -v list="$scratch/wanted" '
        function key(path) { return substr(path, 1, 5) == "/usr/" ? substr(path, 5) : path }
        BEGIN { while ((getline path <list) > 0) wanted[key(path)] = path }
        { first = substr($0, 1, 1) }
        first == "@" { at = index($0, ":"); installed[substr($0, at + 1)] = substr($0, 2, at - 2); next }
        first == "/" {
            path = key("/" substr($0, length($1) + 3))
            if (path in wanted) print substr($1, length($1) - 31), installed[substr($1, 1, length($1) - 33)], wanted[path]
            next
        }
        { path = key(substr($0, length($1) + length($2) + 3)); if (path in wanted) print $1, $2, wanted[path] }'
}

# From a private copy, since ssh-keygen refuses a key that others can read.
public_halves() {
    need_scratch
    for file; do
        part public
        { { head -c 65536 "$file" >"$scratch/key" && ssh-keygen -y -P '' -f "$scratch/key"; } ||
            { [ -f "$file.pub" ] && head -c 65536 "$file.pub"; }; } 2>/dev/null
    done
    return 0
}

# Prints the journal newest first, or else the buffer of BusyBox's syslogd if there is one.
# Usage: read_journal SECONDS BYTES FILTER...
read_journal() {
    seconds=$1 bytes=$2
    shift 2
    if has journalctl; then
        part journal
        { timeout "$seconds" journalctl --quiet --no-pager --reverse -o short-iso-precise "$@" || report_incomplete journal; } |
            head -c "$bytes"
    elif has logread; then
        part ring-buffer
        logread 2>/dev/null
    fi
    return 0
}

find_decompressor() {
    case $1 in
    *.gz) decompressor='gzip -dc' ;;
    *.bz2) decompressor='bzip2 -dc' ;;
    *.xz) decompressor='xz -dc' ;;
    *.zst) decompressor='zstd -dc' ;;
    *) decompressor='cat' ;;
    esac
}

# Prints a log as it is, as gzip, or as gzip of the whole lines in its last TAIL_BYTES.
# Usage: read_log copy|compress|tail FILE SECONDS BYTES TAIL_BYTES
read_log() {
    part log
    find_decompressor "$2"
    compressor='gzip -1'
    { [ "$1" != copy ] && has gzip; } || compressor='cat'
    # shellcheck disable=SC2086 # The commands are our own, with their options.
    case $1 in
    copy) timeout "$3" cat "$2" || report_incomplete log ;;
    compress) timeout "$3" $decompressor "$2" || report_incomplete log ;;
    tail) { timeout "$3" tail -c "$5" "$2" || report_incomplete log; } | tail -n +2 ;;
    esac | { $compressor || report_incomplete log; } | head -c "$4"
}

# A log that cannot be read is reported by its index. The journal comes last.
# Usage: search_logs TEXT FILE...
search_logs() {
    text=$1 max_lines=2000 index=0
    shift
    for file; do
        part found
        find_decompressor "$file"
        { $decompressor "$file" || report_incomplete "$index"; } | grep -a -F -e "$text" | tail -n "$max_lines"
        index=$((index + 1))
    done
    part journal
    ! has journalctl || { timeout 60 journalctl --quiet --no-pager -o short-iso || report_incomplete "$index"; } |
        grep -a -F -e "$text" | tail -n "$max_lines"
}

# Usage: volatile_state BYTES_PER_COMMAND
volatile_state() {
    for command in 'date -u' 'uname -a' uptime 'who -a' 'ps -efww' 'ss -tunap' 'ip address' 'ip route' 'ip neigh' \
        'cat /proc/mounts' 'cat /proc/modules' 'nft list ruleset' iptables-save ip6tables-save; do
        has "${command%% *}" || continue
        part volatile
        printf '\n$ %s\n' "$command"
        $command 2>&1 | head -c "$1"
    done
}

# Usage: copy_process BYTES PID:START
copy_process() {
    part process
    is_alive "$2" || return 0
    cd "/proc/${2%:*}" || return 0
    printf 'command line: '
    tr '\0' ' ' <cmdline
    printf '\n\n'
    ls -ld exe cwd root fd/*
    cat status maps
    part program
    head -c "$1" exe
    return 0
} 2>/dev/null

list_homes() {
    part homes
    printf '%s//\n' /home/*
}

# Usage: copy_file BYTES PATH
copy_file() {
    enter_plain_file "$2" || return 0
    part content
    head -c "$1" "$name"
}

examine_host() {
    part missing
    for tool; do has "$tool" || echo "$tool"; done
    part ss
    command -v ss
    part logs
    for log in /var/log/auth.log /var/log/secure /var/log/messages /run/systemd/journal; do
        [ ! -e "$log" ] || echo "$log"
    done
    part clock
    date +%s
    part room
    df -Pk /var/lib 2>/dev/null | awk 'NR == 2 { print $4 }'
    return 0
}
