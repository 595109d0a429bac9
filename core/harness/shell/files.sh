# shellcheck shell=sh disable=SC2154
# Changes files from inside their directory, so that a symbolic link swapped into the path is not followed.

# Enters a path's directory, and sets $name to the file as seen from there. Fails if the directory is gone.
enter() {
    wanted=${1%/*}
    name=./${1##*/}
    cd -P "$wanted/" 2>/dev/null || return 1
    case ${PWD%/} in "$wanted") return 0 ;; esac
    case $wanted in
    /bin | /bin/* | /sbin | /sbin/* | /lib | /lib/* | /lib64 | /lib64/*) [ "$PWD" = "/usr$wanted" ] && return ;;
    /var/run | /var/run/*) [ "/var$PWD" = "$wanted" ] && return ;;
    esac
    refuse "$1 lies behind a symbolic link, in $PWD"
}

enter_plain_file() {
    enter "$1" && exists "$name" || return 1
    { [ -f "$name" ] && [ ! -L "$name" ]; } || refuse "$1 is a symbolic link or no plain file"
}

# Runs a command, clearing the immutable and append-only flags of $name or its directory if they make it fail.
unpinned() {
    "$@" 2>/dev/null && return
    for pinned in "$name" .; do
        flags=$(lsattr -d "$pinned" 2>/dev/null | cut -d ' ' -f 1 | tr -cd ia)
        { [ -n "$flags" ] && [ -z "${keep_attributes-}" ]; } || continue
        save_attributes "$flags" "${PWD%/}/${pinned#./}" && chattr -ia "$pinned" || return
        [ -n "${is_undoing-}" ] || note "${PWD%/}${pinned#.} is no longer immutable or append-only, until this is undone"
        ! "$@" 2>/dev/null || return 0
    done
    "$@"
}

# Usage: save_attributes FLAGS PATH. One file for each, since a path can hold line breaks.
save_attributes() {
    attributes_index=0
    while [ -e "$folder/attributes.$attributes_index" ]; do attributes_index=$((attributes_index + 1)); done
    printf '%s %s//' "$1" "$2" >"$folder/attributes.$attributes_index"
}

begin_undo() { is_undoing=yes; }

# The last step of an undo: sets the flags that the change, or the undo itself, cleared.
restore_attributes() {
    for record in "$folder"/attributes.*; do
        [ -s "$record" ] || continue
        saved=$(cat "$record") || exit
        saved=${saved%//}
        { enter "${saved#* }" && [ -e "$name" ] && [ ! -L "$name" ]; } || continue
        times_before || exit
        chattr "+${saved%% *}" "$name" || fail "cannot set the flag ${saved%% *} of ${saved#* } again"
        note_written "$was"
    done
}

# An older mv has no -T, and would move the file into a directory of that name.
rename() { mv -fT "$1" "$2" 2>/dev/null || { [ ! -d "$2" ] && mv -f "$1" "$2"; }; }

# The journal lets a later survey show a file with the times that it had before Stair wrote it.
times_before() {
    facts=$(TZ=UTC0 stat -c '%i|%z|%y|%w' "$name") && digest=$([ ! -f "$name" ] || md5sum <"$name") && was="|$facts|${digest%% *}"
}
note_written() {
    printf '%s%s\n' "$(TZ=UTC0 stat -c '%i|%z' "$name")" "$1" >>"$root/touched" ||
        note "$root/touched is not writable, so a survey will list ${PWD%/}${name#.} as changed"
}

# Replaces $name with a copy of a file atomically, so that a full disk leaves the old one whole.
put() {
    was=
    ! exists "$name" || times_before || exit
    if grep -qF " $PWD/${name#./} " /proc/mounts; then
        # A container's /etc/hosts is mounted, and can only be written in place.
        cat "$1" >"$name" || exit
    elif ! { unpinned cp -a "$1" "./.stair.$mark" && unpinned rename "./.stair.$mark" "$name"; }; then
        rm -f "./.stair.$mark"
        exit 1
    fi
    note_written "$was"
}

# As `put`, for a new file, which gets its SELinux label. Labelling changes its ctime, so it is journaled again.
put_labelled() {
    put "$1"
    has restorecon || return 0
    restorecon "$name" || note "restorecon failed for ${PWD%/}${name#.}"
    note_written "$was"
}

# Starts $kept.after as a copy of the file, with its owner, mode and labels.
stage() {
    rm -f "$kept.before" "$kept.after"
    cp -a "$name" "$kept.before" || exit
    { [ -f "$kept.before" ] && [ ! -L "$kept.before" ]; } || refuse "$1 was swapped for something else"
    cp -a "$kept.before" "$kept.after" || exit
}

# One part says whether each file is there, and the next holds it.
read_files() {
    for path; do
        part present
        enter_plain_file "$path" && echo yes
        part content
        ! enter_plain_file "$path" || head -c 16000001 "$name" || exit
    done
}

read_kept() {
    part kept
    [ ! -e "$kept.written" ] || echo yes
    for copy in before after; do
        part "$copy"
        [ ! -e "$kept.written" ] || cat "$kept.$copy" || exit
    done
}

# Usage: rewrite PATH SHA256_BEFORE CONTENT
rewrite() {
    enter_plain_file "$1" || fail "$1 is gone"
    stage "$1"
    digest=$(sha256sum <"$kept.before")
    [ "${digest%% *}" = "$2" ] || fail "$1 was changed by someone else at the same moment"
    printf %b "$3" >"$kept.after" && true >"$kept.written" || exit
    put "$kept.after"
}

rewrite_check() {
    { enter_plain_file "$1" && ! cmp -s "$name" "$kept.before"; } || fail "$1 is back as it was"
}

# Usage: check_syntax php|shell|sudoers CONTENT
check_syntax() {
    need_scratch
    part syntax
    printf %b "$2" >"$scratch/checked" || exit
    case $1 in
    php) ! has php || php -n -l "$scratch/checked" ;;
    shell) "$(command -v bash || echo sh)" -n "$scratch/checked" ;;
    sudoers) ! has visudo || visudo -cf "$scratch/checked" ;;
    esac >/dev/null 2>&1 && echo valid
    return 0
}

# Usage: create_apply PATH MODE CONTENT
create_apply() {
    enter "$1" || fail "the folder of $1 is gone"
    ! exists "$name" || fail "$1 exists already"
    printf %s "$3" >"$kept.after" && chmod "$2" "$kept.after" || exit
    put_labelled "$kept.after"
}

create_check() { cmp -s "$1" "$kept.after" || fail "$1 is not as it was written"; }

create_undo() { ! { [ -e "$kept.after" ] && enter "$1"; } || unpinned rm -f "$name"; }

# With a second argument, the path may be a directory.
quarantine_apply() {
    enter "$1" && exists "$name" || return 0
    [ -n "${2-}" ] || [ -L "$name" ] || [ ! -d "$name" ] || refuse "$1 is a folder"
    printf '%s\n' "$1" >"$kept.path" || exit
    if ! unpinned mv -f "$name" "$kept.file"; then
        # Between file systems a move is a copy, which may have been interrupted.
        [ -d "$name" ] || ! exists "$name" || rm -f "$kept.file"
        exit 1
    fi
    # Other names of the same file keep their permissions.
    if [ ! -L "$kept.file" ] && [ -f "$kept.file" ] && [ "$(stat -c %h "$kept.file")" = 1 ]; then
        stat -c %a "$kept.file" >"$kept.mode" && chmod 0 "$kept.file"
    fi
    return 0
}

quarantine_check() { ! { enter "$1" && exists "$name"; } || fail "$1 is back"; }

quarantine_undo() {
    if ! exists "$kept.file"; then
        [ ! -s "$kept.path" ] || { enter "$1" && exists "$name"; } || fail "the quarantined copy of $1, $kept.file, is missing"
        return 0
    fi
    enter "$1" || fail "the folder of $1 is gone; the file is kept as $kept.file"
    ! exists "$name" || fail "another file has taken the place of $1; the old one is kept as $kept.file"
    [ ! -s "$kept.mode" ] || chmod "$(cat "$kept.mode")" "$kept.file" || exit
    unpinned rename "$kept.file" "$name"
}

# Opens a file or directory as descriptor 4, and makes sure that it is the one named.
open_exactly() {
    enter "$1" && exists "$name" || return 1
    { [ ! -L "$name" ] && { [ -f "$name" ] || [ -d "$name" ]; }; } || refuse "$1 is a symbolic link or a special file"
    exec 4<"$name"
    [ "$(readlink /proc/self/fd/4 && echo .)" = "${PWD%/}/${name#./}
." ] || refuse "$1 was swapped for something else"
}

set_mode() {
    times_before && unpinned chmod "$1" /proc/self/fd/4 || exit
    note_written "$was"
}

# Usage: mode_apply PATH OCTAL_BITS_TO_CLEAR THE_SAME_FOR_CHMOD
mode_apply() {
    open_exactly "$1" || return 0
    stat -L -c %a /proc/self/fd/4 >"$kept.mode" || exit
    set_mode "$3"
}

mode_check() {
    open_exactly "$1" || return 0
    [ $((0$(stat -L -c %a /proc/self/fd/4) & $2)) -eq 0 ] || fail "$1 still has those permissions"
}

mode_undo() {
    [ -s "$kept.mode" ] && open_exactly "$1" || return 0
    mode=$(cat "$kept.mode") now=$(stat -L -c %a /proc/self/fd/4)
    [ "$now" != "$mode" ] || return 0
    [ $((0$now)) -eq $((0$mode & ~$2)) ] || fail "the mode of $1 was changed to $now since, and stays so"
    set_mode "$(printf %05o $((0$mode)))"
}

# A query would create the database on a host that only has the program.
has_rpm_database() { has rpm && [ -d "$(rpm -E '%{_dbpath}')" ]; }

# Usage: refuse_configuration_files PATH... A package holds only the default of such a file, not the operator's settings.
refuse_configuration_files() {
    configuration_files=$(
        set -e
        ! has dpkg-query || dpkg-query -W -f '${Conffiles}\n'
        [ ! -f /var/lib/ucf/hashfile ] || awk '{ print " " $2 " " }' /var/lib/ucf/hashfile
    ) || exit
    for path; do
        is_configuration=
        case $configuration_files in *" $path "*) is_configuration=yes ;; esac
        ! { has_rpm_database && rpm -qcf "$path" 2>/dev/null | grep -qxF -e "$path"; } || is_configuration=yes
        [ -z "$is_configuration" ] ||
            refuse "$path is a configuration file, and its package holds only the default; name a backup in 'from'"
    done
}

# Sets $original to the file as its Debian package ships it.
from_package() {
    has dpkg-query || fail "only Debian packages can be read; reinstall the package of $1, or name a copy in 'from'"
    for shipped in "$1" "${1#/usr}"; do
        package=$(dpkg-query -S "$shipped" 2>/dev/null | grep -v '^diversion' | sed -n '1s/[:,].*//p')
        [ -z "$package" ] || break
    done
    [ -n "$package" ] || fail "no package owns $1; name a copy in 'from'"
    version=$(dpkg-query -W -f '${Version}' "$package") && work=$(mktemp -d "$folder/package.XXXXXX") && cd "$work" || exit
    for archive in "/var/cache/apt/archives/${package}_$(echo "$version" | sed 's/:/%3a/')_"*.deb; do :; done
    if [ ! -f "$archive" ]; then
        timeout 60 apt-get -qq download "$package=$version" >/dev/null 2>&1
        for archive in ./*.deb; do :; done
    fi
    [ -f "$archive" ] && dpkg-deb --fsys-tarfile "$archive" | tar -xpf - ".$shipped" && mv ".$shipped" "$kept.original"
    cd / && rm -rf "$work"
    original=$kept.original
    [ -f "$original" ] || fail "the package $package $version cannot be had; name a copy of $1 in 'from'"
}

# Usage: restore_apply PATH [COPY]
restore_apply() {
    original=${2-}
    if [ -z "$original" ]; then from_package "$1"; else enter_plain_file "$2" || fail "there is no file $2"; fi
    enter "$1" || fail "the folder of $1 is gone"
    ! enter_plain_file "$1" || stage "$1"
    if [ -n "${2-}" ] && [ -e "$kept.after" ]; then
        cat "$original" >"$kept.after" && chmod ug-s "$kept.after"
    else
        rm -f "$kept.after" && cp -a "$original" "$kept.after" && { [ -z "${2-}" ] || chmod ug-s "$kept.after"; }
    fi && true >"$kept.written" || exit
    put "$kept.after"
}

restore_check() { cmp -s "$1" "$kept.after" || fail "$1 differs from its original again"; }

restore_undo() {
    [ -e "$kept.written" ] && enter_plain_file "$1" && ! cmp -s "$name" "$kept.before" || return 0
    cmp -s "$name" "$kept.after" || fail "$1 was changed again since, and stays so; the replaced file is kept as $kept.before"
    if [ -e "$kept.before" ]; then put "$kept.before"; else unpinned rm -f "$name"; fi
}
