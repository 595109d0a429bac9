#!/bin/bash
# Usage: bench.sh STAIR PEERS [peers] [formats] [scale]
# Times `stair open`, from start to exit and with its evidence on disk: beside other tools, on each format, and at 1 GB.
set -euo pipefail
export LC_ALL=C

stair=$(realpath "$1")
peers=$(realpath "$2")
intake=$(realpath "$(dirname "$0")/..")
parts=${*:3}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# A host under attack: 2,000 sources try 40 names, among the lines of ordinary logins and jobs.
sshd_log() {
    awk -v lines="$1" 'function put(text) { printf "Mar %2d %02d:%02d:%02d web-1 %s\n", 1 + n / 864000, n / 36000 % 24, n / 600 % 60, n / 10 % 60, text; n++ }
    BEGIN {
        srand(1)
        while (n < lines) {
            source = int(2000 * rand() ^ 2)
            address = sprintf("198.18.%d.%d", source / 250, source % 250 + 1)
            peer = sprintf("%s port %d", address, 1024 + rand() * 60000)
            sshd = sprintf("sshd[%d]: ", 1000 + n % 4000000)
            pam = sshd "pam_unix(sshd:auth): authentication failure; logname= uid=0 euid=0 tty=ssh ruser= rhost=" address
            user = "user" int(40 * rand() ^ 2)
            kind = rand()
            if (kind < 0.5) {
                put(sshd "Invalid user " user " from " peer); put(pam)
                put(sshd "Failed password for invalid user " user " from " peer " ssh2")
                put(sshd "Connection closed by invalid user " user " " peer " [preauth]")
            } else if (kind < 0.95) {
                put(pam "  user=root"); put(sshd "Failed password for root from " peer " ssh2")
                put(sshd "Received disconnect from " peer ":11: Bye Bye [preauth]")
                put(sshd "Disconnected from authenticating user root " peer " [preauth]")
            } else {
                put(sshd "Accepted publickey for deploy from 10.0.0.7 port 50022 ssh2: ED25519 SHA256:Zm9yIHRoZSBiZW5jaG1hcmsgb25seSwgbm90IGEga2V5")
                put(sshd "pam_unix(sshd:session): session opened for user deploy(uid=1001) by (uid=0)")
                put("CRON[90]: pam_unix(cron:session): session closed for user root")
                put(sshd "pam_unix(sshd:session): session closed for user deploy")
            }
        }
    }'
}

# A sample repeated to 50 MB, each time with one of 500 sources and a new second. A table keeps one header.
repeated() {
    awk 'NR == 1 && /^[A-Za-z][A-Za-z ]*(\[UTC\])?,/ || /^#/ { print; next }
    { text = text $0 "\n" }
    END {
        count = split(text, pieces, "203\\.0\\.113\\.9")
        for (copy = 0; copy * length(text) < 50e6; copy++) {
            source = int(500 * rand())
            record = pieces[1]
            for (piece = 2; piece <= count; piece++) record = record "198.18." int(source / 250) "." (source % 250 + 1) pieces[piece]
            if (/audit\(/) gsub(/audit\([0-9]+/, "audit(" (1772439241 + copy), record)
            else gsub(/:14:07/, sprintf(":%02d:%02d", copy / 60 % 60, copy % 60), record)
            printf "%s", record
        }
    }' "$1"
}

# Prints the seconds that a command took, and leaves its peak memory in the file `kilobytes`.
seconds() {
    local start=$EPOCHREALTIME
    command time -f %M -o kilobytes "$@" >/dev/null 2>errors || { cat errors >&2; return 1; }
    awk -v start="$start" -v end="$EPOCHREALTIME" 'BEGIN { print end - start }'
}

# The best of three, each in a new workspace.
open_seconds() {
    for _ in 1 2 3; do
        rm -rf workspace
        mkdir workspace
        seconds "$stair" -C workspace open "$work/$1"
    done | sort -g | awk 'NR == 1'
}

# Its own parsers and scenarios, with its API on loopback, and nothing that looks an address up or reports it.
crowdsec_seconds() {
    local item hub=$peers/usr/share/crowdsec/hub
    rm -rf crowdsec
    mkdir -p crowdsec/{data,hub}
    for item in parsers/s00-raw/syslog-logs parsers/s01-parse/sshd-logs parsers/s02-enrich/dateparse-enrich \
        scenarios/ssh-bf; do
        install -D "$hub/${item%/*}/crowdsecurity/${item##*/}.yaml" "crowdsec/$item.yaml"
    done
    ln -sfn "$(dirname "$(find "$peers" -path '*/patterns/ssh' | head -1)")" crowdsec/patterns
    cp "$hub/.index.json" crowdsec/hub
    touch crowdsec/{acquis,simulation}.yaml
    cat >crowdsec/config.yaml <<YAML
common: {log_media: stdout, log_level: error}
config_paths: {config_dir: $work/crowdsec, data_dir: $work/crowdsec/data, hub_dir: $work/crowdsec/hub}
crowdsec_service: {acquisition_path: $work/crowdsec/acquis.yaml, parser_routines: 2}
db_config: {type: sqlite, db_path: $work/crowdsec/data/crowdsec.db}
api:
  client: {credentials_path: $work/crowdsec/credentials.yaml}
  server: {listen_uri: "127.0.0.1:$((20000 + RANDOM % 10000))", profiles_path: $peers/etc/crowdsec/profiles.yaml}
YAML
    touch crowdsec/credentials.yaml
    "$peers/usr/bin/cscli" -c crowdsec/config.yaml machines add --auto 2>errors
    seconds "$peers/usr/bin/crowdsec" -c crowdsec/config.yaml -dsn "file://$work/$1" -type syslog
}

# Tool, input, its seconds, and Stair's records a second on the same kind of input.
compare() {
    awk -v tool="$1" -v file="$2" -v records="$(wc -l <"$2")" -v time="$3" -v ours="${4:-0}" 'BEGIN {
        printf "%-16s %-14s %9d %8.2f %12.0f %s\n", tool, file, records, time, records / time,
            ours ? sprintf("%9.1fx", ours * time / records) : "" }'
}

peers() {
    local ours time
    printf '%-16s %-14s %9s %8s %12s %10s\n' TOOL INPUT RECORDS SECONDS RECORDS/S 'STAIR IS'
    sshd_log 1000000 >sshd.log
    repeated "$intake/mappings/suricata-eve.sample" | grep '"alert"' >some.json
    cat some.json some.json some.json some.json >eve.json
    for input in sshd.log eve.json; do
        time=$(open_seconds "$input")
        ours=$(awk -v records="$(wc -l <"$input")" -v time="$time" 'BEGIN { print records / time }')
        compare 'stair open' "$input" "$time"
        if [[ $input == sshd.log ]]; then
            head -200000 "$input" >start.log
            compare fail2ban-regex start.log "$(PYTHONPATH=$peers/usr/lib/python3/dist-packages seconds python3 \
                "$peers/usr/bin/fail2ban-regex" --usedns=no --print-no-missed start.log "$peers/etc/fail2ban/filter.d/sshd.conf")" "$ours"
        else
            compare jq "$input" "$(seconds jq -c '[.timestamp, .src_ip, .dest_ip, .alert.signature, .alert.severity]' "$input")" "$ours"
        fi
        # Its replay of EVE does not finish.
        if [[ -x $peers/usr/bin/crowdsec && $input == sshd.log ]]; then
            head -2000 "$input" >"head.$input"
            compare crowdsec "head.$input" "$(crowdsec_seconds "head.$input")" "$ours"
        fi
    done
}

formats() {
    printf '%-28s %6s %s\n' SAMPLE MB/S 'TIMES SLOWER THAN THE FASTEST'
    for sample in "$intake"/{mappings,tests/samples}/*.sample; do
        # Prose is read only up to 1 MiB.
        [[ $sample == */prose.sample ]] && continue
        repeated "$sample" >input
        echo "${sample#"$intake"/} $(stat -c %s input) $(open_seconds input)"
    done | awk '{ sub(/.*\//, "", $1); print $1, $2 / 1e6 / $3 }' | sort -k2,2gr |
        awk 'NR == 1 { fastest = $2 } { printf "%-28s %6.0f %.1f\n", $1, $2, fastest / $2 }'
}

scale() {
    local time
    printf '%8s %8s %10s\n' MB SECONDS 'PEAK MB'
    for lines in 1000000 10000000; do
        sshd_log "$lines" >input
        time=$(open_seconds input)
        printf '%8d %8.2f %10d\n' $(($(stat -c %s input) / 1000000)) "$time" $(($(<kilobytes) / 1000))
    done
}

for part in ${parts:-peers formats scale}; do
    "$part"
    echo
done
