#!/bin/sh
# The first process of a sandbox. When it ends, the kernel removes every host, link and mount.
# Usage: network.sh FOLDER ADDRESS ADDRESS6
set -eu

mount -t tmpfs -o mode=700 range "$1/hosts"
ip -batch - <<END
link set lo up
link add range type bridge mcast_snooping 0
address add $2/32 dev range
address add $3/128 dev range nodad
link set range up
route add 0.0.0.0/0 dev range
route add ::/0 dev range
END

# This /proc is still the real machine's, so the id is one that the owner can use.
read -r pid _ </proc/self/stat
echo "$pid"

# The owner holds the other end of this pipe, which closes however the owner ends.
read -r _ || true
