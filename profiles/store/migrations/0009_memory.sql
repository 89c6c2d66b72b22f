-- Memory writes that were shown in a chat, and can still be undone.
CREATE TABLE memory_undos (
    profile TEXT NOT NULL,
    token TEXT NOT NULL,
    changes TEXT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (profile, token)
);
