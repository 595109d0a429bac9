-- Each incident is a chain: `hash` covers the previous event's hash and every other column but the cursor.
CREATE TABLE events (
    cursor   INTEGER PRIMARY KEY AUTOINCREMENT,
    incident INTEGER NOT NULL,
    request  TEXT NOT NULL,
    at       TEXT NOT NULL,
    actor    TEXT NOT NULL,
    via      TEXT NOT NULL,
    kind     TEXT NOT NULL,
    subject  TEXT,
    text     TEXT NOT NULL,
    hash     TEXT NOT NULL,
    record   TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_incident ON events (incident, cursor);

CREATE TABLE incidents (id INTEGER PRIMARY KEY AUTOINCREMENT) STRICT;

-- `outcome` is null from a request's first event until it ends.
CREATE TABLE requests (id TEXT PRIMARY KEY, outcome TEXT) STRICT;

-- The parts of one item, in order, make one zstd stream.
CREATE TABLE evidence (
    sha256 TEXT NOT NULL,
    part   INTEGER NOT NULL,
    data   BLOB NOT NULL,
    PRIMARY KEY (sha256, part)
) STRICT;

-- Retrieval reads only the index, and then the few records that it picked.
CREATE TABLE lessons (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    stage      TEXT NOT NULL,
    capability TEXT NOT NULL,
    signature  BLOB NOT NULL,
    harmed     INTEGER NOT NULL,
    record     TEXT NOT NULL
) STRICT;
CREATE INDEX lessons_by_situation ON lessons (stage, capability, signature, harmed);

-- Starting lessons that the operator forgot, by content, since their numbers change between releases.
CREATE TABLE forgotten (lesson TEXT PRIMARY KEY) STRICT;

-- Candidate sets from drills, with whether each was wrong. Those of incidents are in their event logs.
CREATE TABLE examples (reasoner TEXT NOT NULL, record TEXT NOT NULL) STRICT;

CREATE TABLE thresholds (reasoner TEXT PRIMARY KEY, threshold REAL NOT NULL) STRICT;

-- What each incident's alerts name and when, in seconds since 1970, so that a new alert finds its incident.
CREATE TABLE entities (
    name     TEXT NOT NULL,
    incident INTEGER NOT NULL,
    first    INTEGER NOT NULL,
    last     INTEGER NOT NULL,
    PRIMARY KEY (name, incident)
) STRICT, WITHOUT ROWID;
