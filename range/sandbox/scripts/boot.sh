#!/bin/sh
# Turns new namespaces into a host, and becomes its init.
# Usage: boot.sh IMAGE FOLDER NAME LINK SWITCH CAPABILITIES INIT ADDRESS...
set -eu
image=$1 folder=$2 name=$3 link=$4 switch=$5 capabilities=$6 init=$7
shift 7
read -r pid _ </proc/self/stat

{
    echo "link add eth0 type veth peer name $link netns $switch"
    for address; do
        case $address in
        *:*) echo "address add $address/128 dev eth0 nodad" ;;
        *) echo "address add $address/32 dev eth0" ;;
        esac
    done
    echo "link set lo up"
    echo "link set eth0 up"
    echo "route add 0.0.0.0/0 dev eth0"
    echo "route add ::/0 dev eth0"
} | ip -batch -
nsenter --net="$switch" ip link set "$link" master range up
echo "$name" >/proc/sys/kernel/hostname

mkdir -p "$folder/upper" "$folder/work" "$folder/root"
mount -t overlay -o "lowerdir=$image,upperdir=$folder/upper,workdir=$folder/work" overlay "$folder/root"
cd "$folder/root"

# The host gets devices of its own, and none of the real machine's.
mount -t tmpfs -o mode=755 tmpfs dev
mkdir -m 1777 dev/pts dev/shm
mknod -m 666 dev/null c 1 3
mknod -m 666 dev/zero c 1 5
mknod -m 666 dev/random c 1 8
mknod -m 666 dev/urandom c 1 9
mknod -m 666 dev/tty c 5 0
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts dev/pts
ln -s pts/ptmx /proc/self/fd dev/
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

# Only the network's kernel settings belong to the host.
mount -t proc proc proc
mount --bind proc/sys/net proc/sys/net
mount --rbind -o ro proc/sys proc/sys
[ ! -e proc/sysrq-trigger ] || mount --bind -o ro proc/sysrq-trigger proc/sysrq-trigger

echo "$name" >etc/hostname
printf '127.0.0.1 localhost\n::1 localhost\n127.0.1.1 %s\n' "$name" >etc/hosts

# systemd may not mount, so all that it needs is there already. Its cgroups lie in one of the sandbox's own.
if [ "$init" = systemd ]; then
    sandbox=${folder%/hosts/*}
    cgroup=$(findmnt -nf -t cgroup2 -o TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup)/${sandbox##*/}
    [ -e "${cgroup%/*}/cgroup.procs" ] || { echo 'a host with systemd needs cgroup2' >&2 && exit 1; }
    ln -sfn "$cgroup" "$sandbox/cgroup"
    mkdir -p "$cgroup/$link"
    echo 0 >"$cgroup/$link/cgroup.procs"
    mount -t sysfs -o ro sysfs sys
    unshare --cgroup mount -t cgroup2 cgroup2 sys/fs/cgroup
    mount -t tmpfs tmpfs dev/shm
    mount -t tmpfs -o mode=755 tmpfs run
    mkdir run/lock
    mount -t tmpfs tmpfs run/lock
    # Services are started by the range.
    rm -r etc/systemd/system/*.wants/*
    echo 'session optional pam_systemd.so' >>etc/pam.d/common-session
    set -- env container=stair-range /lib/systemd/systemd
else
    set -- busybox init
fi
mkdir -p run/lock run/sshd run/php

pivot_root . mnt
hash -r
busybox umount -l /mnt
echo "$pid"
exec unshare --cgroup setpriv --bounding-set "$capabilities" "$@" </dev/null >/dev/null 2>&1
