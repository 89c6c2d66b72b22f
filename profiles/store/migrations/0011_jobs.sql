-- Which version of each profile's jobs.json was read last, and what was wrong with it.
CREATE TABLE job_files (
    profile TEXT PRIMARY KEY,
    stamp TEXT NOT NULL,
    problems TEXT NOT NULL
);

-- The last good definition of each job, and its state.
CREATE TABLE jobs (
    profile TEXT NOT NULL,
    job TEXT NOT NULL,
    definition TEXT NOT NULL,
    schedule TEXT NOT NULL,  -- as it was understood when it was first seen
    next_at DOUBLE PRECISION,  -- null while paused, and once finished
    last_at DOUBLE PRECISION,  -- when it last fired
    fired INTEGER NOT NULL DEFAULT 0,
    failures INTEGER NOT NULL DEFAULT 0,  -- in a row
    halted TEXT NOT NULL DEFAULT '',  -- why the gateway paused it
    report TEXT NOT NULL DEFAULT '',
    report_untrusted BOOLEAN NOT NULL DEFAULT FALSE,
    PRIMARY KEY (profile, job)
);
CREATE INDEX jobs_due ON jobs (next_at) WHERE next_at IS NOT NULL;

CREATE TABLE job_runs (
    run TEXT PRIMARY KEY,
    profile TEXT NOT NULL,
    job TEXT NOT NULL,
    due_at DOUBLE PRECISION NOT NULL,
    manual BOOLEAN NOT NULL DEFAULT FALSE,
    reminder BOOLEAN NOT NULL,
    state TEXT NOT NULL DEFAULT 'open'
        CHECK (state IN ('open', 'ran', 'silent', 'skipped', 'failed')),
    late BOOLEAN NOT NULL DEFAULT FALSE,
    retries INTEGER NOT NULL DEFAULT 0,
    retry_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    crashes INTEGER NOT NULL DEFAULT 0,
    spending TEXT NOT NULL DEFAULT '{}',  -- of the attempts that failed
    detail TEXT NOT NULL DEFAULT '',
    finished_at DOUBLE PRECISION,
    UNIQUE (profile, job, due_at),
    CHECK ((state = 'open') = (finished_at IS NULL))
);
CREATE INDEX job_runs_open ON job_runs (profile, job, due_at) WHERE state = 'open';

CREATE INDEX outbox_of_run ON outbox (run) WHERE run <> '';
