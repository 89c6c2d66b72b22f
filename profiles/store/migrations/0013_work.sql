CREATE TABLE goals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    person TEXT NOT NULL,  -- whose rights and daily budget it uses
    address TEXT NOT NULL,  -- where its checkpoints go
    text TEXT NOT NULL,
    untrusted BOOLEAN NOT NULL,
    repository TEXT NOT NULL,  -- empty for a goal that is not code
    autonomy TEXT NOT NULL,
    state TEXT NOT NULL DEFAULT 'running' CHECK (
        state IN ('running', 'asking', 'proposed', 'paused', 'done', 'failed', 'cancelled')
    ),
    note TEXT NOT NULL DEFAULT '',  -- its questions, or why it has stopped
    stops INTEGER NOT NULL DEFAULT 0,  -- so far; a button names the one that it ends
    answers TEXT NOT NULL DEFAULT '',  -- all that its person has added since
    asked BOOLEAN NOT NULL DEFAULT FALSE,
    agreed BOOLEAN NOT NULL DEFAULT FALSE,  -- its person has approved a plan
    replans INTEGER NOT NULL DEFAULT 0,
    budget_tokens BIGINT NOT NULL,
    budget_cost DOUBLE PRECISION,
    budgets INTEGER NOT NULL DEFAULT 1,  -- how many times that much it has been given
    tokens BIGINT NOT NULL DEFAULT 0,
    cost DOUBLE PRECISION NOT NULL DEFAULT 0,
    created_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX goals_of_profile ON goals (profile, id);

CREATE TABLE tasks (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    profile TEXT NOT NULL,
    person TEXT NOT NULL,
    address TEXT NOT NULL,
    goal INTEGER REFERENCES goals (id) ON DELETE CASCADE,
    text TEXT NOT NULL,
    untrusted BOOLEAN NOT NULL,
    lane TEXT NOT NULL,
    checks TEXT NOT NULL,  -- a JSON list of shell commands
    repository TEXT NOT NULL,
    branch TEXT NOT NULL,  -- on which its work is merged
    -- A dropped task is off the board, and goes once a worker has cleared up after it.
    state TEXT NOT NULL DEFAULT 'todo' CHECK (
        state IN ('todo', 'ready', 'running', 'review', 'blocked', 'done', 'dead', 'dropped')
    ),
    stage TEXT NOT NULL CHECK (stage IN ('plan', 'build', 'check', 'judge', 'merge')),
    step INTEGER NOT NULL DEFAULT 0,  -- how many have ended; it names the next one's run
    permitted BOOLEAN NOT NULL DEFAULT FALSE,  -- a person has said that it may start
    rejections INTEGER NOT NULL DEFAULT 0,
    errors INTEGER NOT NULL DEFAULT 0,
    retry_at DOUBLE PRECISION NOT NULL DEFAULT 0,
    note TEXT NOT NULL DEFAULT '',  -- for people: why it is where it is
    feedback TEXT NOT NULL,  -- for the model: what to put right
    trail TEXT NOT NULL DEFAULT '',  -- the calls that a further build must not repeat blindly
    built TEXT NOT NULL DEFAULT '',  -- the run that gave its result
    result TEXT NOT NULL DEFAULT '',
    head TEXT NOT NULL DEFAULT '',  -- the commit that is checked, reviewed and merged
    approved BOOLEAN NOT NULL DEFAULT FALSE,
    created_at DOUBLE PRECISION NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL
);
CREATE INDEX tasks_of_profile ON tasks (profile, state);
CREATE INDEX tasks_by_state ON tasks (state);
CREATE INDEX tasks_of_goal ON tasks (goal);

CREATE TABLE task_needs (
    profile TEXT NOT NULL,
    task INTEGER NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    needs INTEGER NOT NULL REFERENCES tasks (id) ON DELETE CASCADE,
    PRIMARY KEY (task, needs),
    CHECK (task <> needs)
);
CREATE INDEX task_needs_by_need ON task_needs (needs);
