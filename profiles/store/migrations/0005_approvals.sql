CREATE TABLE approvals (
    id TEXT PRIMARY KEY,  -- random, so that an old button never answers a later request
    key TEXT NOT NULL UNIQUE,
    profile TEXT NOT NULL,
    person TEXT NOT NULL,  -- who may answer
    address TEXT NOT NULL,
    run TEXT NOT NULL,  -- the request ends with this run, if it names one
    choices TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    verdict TEXT CHECK (verdict IN ('once', 'conversation', 'always', 'denied', 'expired'))
);
CREATE INDEX approvals_of_person ON approvals (person, expires_at);

CREATE TABLE standing_grants (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    request TEXT NOT NULL UNIQUE,  -- the key of the request that made it
    profile TEXT NOT NULL,
    person TEXT NOT NULL,
    private BOOLEAN NOT NULL,
    session INTEGER,  -- NULL is every conversation
    untrusted BOOLEAN NOT NULL,  -- whether it was given with untrusted text in the context
    fingerprint TEXT NOT NULL,
    summary TEXT NOT NULL
);
CREATE INDEX standing_grants_of_profile ON standing_grants (profile, fingerprint);

CREATE TABLE audit (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    decided_at DOUBLE PRECISION NOT NULL,
    profile TEXT NOT NULL,
    person TEXT NOT NULL,
    address TEXT NOT NULL,
    run TEXT NOT NULL,
    tool TEXT NOT NULL,
    arguments TEXT NOT NULL,
    decision TEXT NOT NULL,
    reason TEXT NOT NULL
);
CREATE INDEX audit_by_time ON audit (decided_at);
