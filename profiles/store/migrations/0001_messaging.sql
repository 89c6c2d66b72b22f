-- Times are seconds since the epoch. A person is known by the name of their private profile.

CREATE TABLE accounts (
    platform TEXT NOT NULL,
    user_id TEXT NOT NULL,
    name TEXT NOT NULL,
    direct_chat TEXT,
    PRIMARY KEY (platform, user_id)
);

CREATE TABLE chats (
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    private BOOLEAN NOT NULL,
    title TEXT NOT NULL,
    PRIMARY KEY (platform, chat)
);

-- Who has been seen in which chat, and in which of its threads.
CREATE TABLE sightings (
    platform TEXT NOT NULL,
    user_id TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL DEFAULT '',
    seen_at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (platform, user_id, chat, thread)
);

CREATE TABLE joined_threads (address TEXT PRIMARY KEY);

-- Each adapter's own notes, such as how far a channel has been read.
CREATE TABLE marks (
    platform TEXT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (platform, name)
);

CREATE TABLE inbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    platform TEXT NOT NULL,
    key TEXT NOT NULL,
    address TEXT NOT NULL,
    urgent BOOLEAN NOT NULL,  -- does not wait for the conversation's running turn
    user_id TEXT NOT NULL,
    message TEXT,  -- emptied when done: the key alone keeps a redelivery out
    state TEXT NOT NULL DEFAULT 'open' CHECK (state IN ('open', 'done', 'set aside')),
    attempts INTEGER NOT NULL DEFAULT 0,
    stopped BOOLEAN NOT NULL DEFAULT FALSE,
    sent_at DOUBLE PRECISION NOT NULL,
    received_at DOUBLE PRECISION NOT NULL,
    UNIQUE (platform, key),
    CHECK ((state = 'done') = (message IS NULL))
);
CREATE INDEX inbox_open ON inbox (address, urgent, id) WHERE state = 'open';
CREATE INDEX inbox_set_aside ON inbox (id) WHERE state = 'set aside';

-- What was sent in a conversation up to this time is kept out, in place of the keys that expired.
CREATE TABLE horizons (address TEXT PRIMARY KEY, sent_at DOUBLE PRECISION NOT NULL);

-- One row a part. A text is queued whole, and the courier cuts it to fit its platform.
CREATE TABLE outbox (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    cut_from INTEGER,  -- the first part's id, whose place in the queue this part shares
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    thread TEXT NOT NULL,
    purpose TEXT NOT NULL CHECK (purpose IN ('answer', 'failure', 'notice', 'retraction')),
    text TEXT NOT NULL,  -- for a retraction, the id of the message to delete
    rich TEXT,  -- the platform's own formatting; null while `text` is still uncut Markdown
    reply_to TEXT NOT NULL DEFAULT '',
    buttons TEXT NOT NULL DEFAULT '[]',
    file_name TEXT,
    profile TEXT NOT NULL DEFAULT '',
    run TEXT NOT NULL DEFAULT '',
    state TEXT NOT NULL DEFAULT 'pending'
        CHECK (state IN ('pending', 'sending', 'delivered', 'dead')),
    doubts INTEGER NOT NULL DEFAULT 0,  -- attempts whose outcome is unknown
    first_tried_at DOUBLE PRECISION,
    acknowledgement TEXT,
    error TEXT NOT NULL DEFAULT '',
    queued_at DOUBLE PRECISION NOT NULL,
    CHECK ((state = 'delivered') = (acknowledgement IS NOT NULL))
);
CREATE INDEX outbox_owed ON outbox (platform, chat) WHERE state IN ('pending', 'sending');
CREATE INDEX outbox_dead ON outbox (platform) WHERE state = 'dead';
CREATE UNIQUE INDEX outbox_in_flight ON outbox (platform, chat) WHERE state = 'sending';
CREATE INDEX outbox_delivered ON outbox (platform, chat, acknowledgement)
    WHERE state = 'delivered';

CREATE TABLE outbox_files (
    obligation INTEGER PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    data BYTEA NOT NULL
);

-- Waits that a platform has demanded.
CREATE TABLE holds (
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,
    until DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (platform, chat)
);

-- Streaming previews that still show, so that a restart can take them away.
CREATE TABLE previews (
    platform TEXT NOT NULL,
    address TEXT NOT NULL,
    message_id TEXT NOT NULL,
    PRIMARY KEY (address, message_id)
);
