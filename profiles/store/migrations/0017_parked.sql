-- Runs that have given up their slot to wait. Their messages are in the journal, and the row goes
-- with those.
CREATE TABLE parked (
    run TEXT PRIMARY KEY,
    profile TEXT NOT NULL,
    person TEXT NOT NULL,
    address TEXT NOT NULL,  -- where the person is told
    topic TEXT NOT NULL,  -- the signal of the queue that resumes it
    waits_for TEXT NOT NULL CHECK (waits_for IN ('model', 'approval', 'budget')),
    subject TEXT NOT NULL,  -- the model's name, or the key of the request for approval
    -- Queues skip a run that is waiting. A woken one is served once its model has answered, and
    -- a stopped one is taken up only to be ended.
    state TEXT NOT NULL CHECK (state IN ('waiting', 'woken', 'served', 'stopped')),
    changed_at DOUBLE PRECISION NOT NULL,  -- when the state last did
    since DOUBLE PRECISION NOT NULL,  -- its place in line
    deadline DOUBLE PRECISION,  -- it is woken then, whether or not that has come
    served_at DOUBLE PRECISION NOT NULL DEFAULT 0,  -- when the model last answered its person
    held_until DOUBLE PRECISION NOT NULL DEFAULT 0,  -- its person has had their share of the rate
    strikes INTEGER NOT NULL DEFAULT 0,  -- its failures while the model answered others
    acted BOOLEAN NOT NULL,  -- it has called a tool
    notice TEXT NOT NULL,
    tell_at DOUBLE PRECISION,  -- null once told, or with nothing to tell
    progress TEXT NOT NULL  -- JSON: what the turn needs beside its messages
);
CREATE INDEX parked_of_person ON parked (person);

-- Each model's latest outage or rate limit.
CREATE TABLE outages (
    model TEXT PRIMARY KEY,
    since DOUBLE PRECISION NOT NULL,
    why TEXT NOT NULL,
    rate_limited BOOLEAN NOT NULL,
    failed_at DOUBLE PRECISION NOT NULL,
    retry_at DOUBLE PRECISION NOT NULL,
    failures INTEGER NOT NULL,  -- probes in a row
    successes INTEGER NOT NULL DEFAULT 0,  -- since the last failure
    owner_told BOOLEAN NOT NULL DEFAULT FALSE
);

-- A command does not wait behind its sender's parked turn.
ALTER TABLE inbox ADD COLUMN command BOOLEAN NOT NULL DEFAULT FALSE;

-- The gateway has also died while this was held back, so its crashes may not be its fault.
ALTER TABLE inbox ADD COLUMN excused BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE job_runs ADD COLUMN excused BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE leases ADD COLUMN excused BOOLEAN NOT NULL DEFAULT FALSE;
