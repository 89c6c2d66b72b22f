-- Who is working on what. A row whose time has passed was left by a holder that died.
CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    takeovers INTEGER NOT NULL DEFAULT 0
);
