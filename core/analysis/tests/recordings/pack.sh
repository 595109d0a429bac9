#!/bin/bash
# Usage: pack.sh ARCHIVE WORKSPACE...
# Writes each workspace's stair.toml and event log to ARCHIVE, as CASE/stair.toml and CASE/events.jsonl.
# Surveys of different cases are nearly identical, so one archive is a tenth of the size of one file per case.
set -euo pipefail

archive=$1
shift
staging_directory=$(mktemp -d)
trap 'rm -rf "$staging_directory"' EXIT

for workspace in "$@"; do
    case_directory=$staging_directory/$(basename "$workspace")
    mkdir "$case_directory"
    # `args` holds the path of the range's temporary SSH configuration.
    sed '/^args = /d' "$workspace/stair.toml" >"$case_directory/stair.toml"
    sqlite3 -readonly "$workspace/.stair/stair.db" >"$case_directory/events.jsonl" <<'SQL'
SELECT json_array(
    json_object(
        'cursor', cursor, 'incident', 'INC-' || incident, 'at', at, 'by', json_object('name', actor, 'via', via),
        'kind', kind, 'subject', subject, 'text', text
    ),
    json(record)
) FROM events WHERE incident = 1 ORDER BY cursor;
SQL
done

if grep -rlE 'PRIVATE KEY-----(\\n)?[A-Za-z0-9+/]{20}|/stair-range-' "$staging_directory" >&2; then
    echo "pack.sh: the files above contain a private key or a path of the recording machine" >&2
    exit 1
fi
tar --create --directory "$staging_directory" --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner . |
    zstd --quiet --force "-${ZSTD_CLEVEL:-17}" --long=26 -o "$archive"
