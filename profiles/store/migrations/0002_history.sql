CREATE TABLE sessions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    address TEXT NOT NULL,  -- where it began
    title TEXT NOT NULL DEFAULT '',
    started_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    UNIQUE (profile, id)
);

-- The session that each conversation is in now.
CREATE TABLE conversations (
    profile TEXT NOT NULL,
    address TEXT NOT NULL,
    session INTEGER NOT NULL,
    PRIMARY KEY (profile, address),
    FOREIGN KEY (profile, session) REFERENCES sessions (profile, id)
        ON UPDATE CASCADE ON DELETE CASCADE
);

CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    session INTEGER NOT NULL,
    run TEXT NOT NULL,
    body TEXT NOT NULL,
    hidden TEXT CHECK (hidden IN ('undone', 'refused')),  -- why requests leave it out
    at DOUBLE PRECISION NOT NULL,
    FOREIGN KEY (profile, session) REFERENCES sessions (profile, id)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE INDEX messages_in_session ON messages (profile, session, id);

-- The messages of runs that have not ended.
CREATE TABLE journal (
    run TEXT NOT NULL,
    position INTEGER NOT NULL,
    profile TEXT NOT NULL,
    body TEXT NOT NULL,
    started_call TEXT,  -- of this message's calls, the latest with effects to have begun
    PRIMARY KEY (run, position)
);

CREATE TABLE records (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    run TEXT NOT NULL UNIQUE,
    profile TEXT NOT NULL,
    person TEXT NOT NULL,
    address TEXT NOT NULL,
    kind TEXT NOT NULL,
    session INTEGER,
    input TEXT NOT NULL,
    calls TEXT NOT NULL,
    output TEXT NOT NULL,
    untrusted BOOLEAN NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    seconds DOUBLE PRECISION NOT NULL,
    model_calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    ending TEXT NOT NULL,
    outcome TEXT NOT NULL CHECK (outcome IN ('success', 'partial', 'failure', 'unknown')),
    observed TEXT NOT NULL DEFAULT 'unknown',  -- the outcome before any person had their say
    private BOOLEAN NOT NULL DEFAULT TRUE,
    path TEXT NOT NULL DEFAULT '',  -- the tools of the calls that worked, in order
    -- These are described at Routine and Route, in agent/turn.py.
    routine TEXT NOT NULL DEFAULT '',
    route TEXT NOT NULL DEFAULT 'agent',
    procedure TEXT NOT NULL DEFAULT '',
    fault TEXT NOT NULL DEFAULT '',
    detail TEXT NOT NULL DEFAULT '{}',
    usable BOOLEAN NOT NULL DEFAULT FALSE,  -- as evidence: one request, with nothing attached
    pending BOOLEAN NOT NULL DEFAULT FALSE,  -- the evolution worker is to look at it
    counted BOOLEAN NOT NULL DEFAULT FALSE  -- it has done so once, and must not count it again
);
CREATE INDEX records_of_profile ON records (profile, id);
CREATE INDEX records_pending ON records (profile) WHERE pending;

CREATE TABLE reactions (
    run TEXT NOT NULL REFERENCES records (run) ON DELETE CASCADE,
    person TEXT NOT NULL,
    thumb INTEGER NOT NULL CHECK (thumb IN (-1, 0, 1)),
    PRIMARY KEY (run, person)
);
