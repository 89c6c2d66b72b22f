-- How a session is shown to the model. The latest row counts; /undo may go back to an earlier one.
CREATE TABLE checkpoints (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    session INTEGER NOT NULL,
    layers TEXT NOT NULL,  -- the snapshot of the prompt
    cut INTEGER NOT NULL,  -- the last message that the summary stands for
    summary TEXT NOT NULL,
    plan TEXT NOT NULL,  -- as it was at the cut
    untrusted BOOLEAN NOT NULL,
    pruned INTEGER NOT NULL,  -- the last message that is shown without its bulk
    scale DOUBLE PRECISION NOT NULL,  -- the provider's tokens for each estimated one
    FOREIGN KEY (profile, session) REFERENCES sessions (profile, id)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE INDEX checkpoints_of_session ON checkpoints (profile, session, id);

-- What a note has told the model of the layers. It counts only while that note is in the history.
CREATE TABLE prompt_changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    checkpoint INTEGER NOT NULL REFERENCES checkpoints (id) ON DELETE CASCADE,
    run TEXT NOT NULL,
    note TEXT NOT NULL,
    layers TEXT NOT NULL
);
CREATE INDEX prompt_changes_since ON prompt_changes (checkpoint, id);

-- The delegated runs that have not ended.
CREATE TABLE delegations (
    run TEXT PRIMARY KEY,
    profile TEXT NOT NULL,
    person TEXT NOT NULL,
    address TEXT NOT NULL,
    kind TEXT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL
);
