-- One row a version.
CREATE TABLE procedures (
    profile TEXT NOT NULL,
    id TEXT NOT NULL,
    name TEXT NOT NULL,
    version INTEGER NOT NULL,
    body TEXT NOT NULL,  -- JSON, which never changes
    state TEXT NOT NULL CHECK (
        state IN ('shadow', 'waiting', 'live', 'suspended', 'paused', 'retired', 'recalled')
    ),
    reason TEXT NOT NULL DEFAULT '',
    standing TEXT NOT NULL,  -- JSON: the phrasings and values that it has earned, and its counts
    created_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (profile, id),
    UNIQUE (profile, name, version)
);

-- A version with effects runs only for those who have approved it.
CREATE TABLE procedure_approvals (
    profile TEXT NOT NULL,
    procedure TEXT NOT NULL,
    person TEXT NOT NULL,
    PRIMARY KEY (profile, procedure, person)
);

CREATE TABLE findings (
    profile TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('error', 'fix', 'slowdown', 'not learned')),
    subject TEXT NOT NULL,
    text TEXT NOT NULL,
    found_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (profile, kind, subject)
);

-- When the model was paid to draft for a kind of request, so that it is not paid without end.
CREATE TABLE drafts (
    profile TEXT NOT NULL,
    subject TEXT NOT NULL,
    began_at DOUBLE PRECISION NOT NULL,
    passed BOOLEAN NOT NULL,
    PRIMARY KEY (profile, subject, began_at)
);

CREATE TABLE savings (
    profile TEXT NOT NULL,
    day TEXT NOT NULL,  -- YYYY-MM-DD, in UTC
    name TEXT NOT NULL,  -- empty for what was spent on no procedure in particular
    answers INTEGER NOT NULL,
    avoided_calls BIGINT NOT NULL,
    avoided_tokens BIGINT NOT NULL,
    spent_calls BIGINT NOT NULL,
    spent_tokens BIGINT NOT NULL,
    PRIMARY KEY (profile, day, name)
);
