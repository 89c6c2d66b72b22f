-- Who is working on what. A row whose time has passed was left by a holder that died.
CREATE TABLE leases (
    name TEXT PRIMARY KEY,
    token TEXT NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    takeovers INTEGER NOT NULL DEFAULT 0
);

-- Begins each transaction of a gateway or worker in a cluster.
CREATE FUNCTION require_lease(held text) RETURNS void AS $$
BEGIN
    IF NOT EXISTS (SELECT 1 FROM leases WHERE token = held) THEN
        RAISE 'This process was silent for too long, and its work has gone to another.';
    END IF;
END $$ LANGUAGE plpgsql;

CREATE TABLE streams (name TEXT PRIMARY KEY);

CREATE TABLE workers (
    name TEXT PRIMARY KEY REFERENCES leases ON DELETE CASCADE,
    streams text[] NOT NULL
);

-- Which worker has which lane of a queue.
CREATE TABLE claims (
    work TEXT PRIMARY KEY,
    worker TEXT REFERENCES leases ON DELETE SET NULL,
    since DOUBLE PRECISION NOT NULL,
    deaths INTEGER NOT NULL DEFAULT 0,  -- of the workers that had it, in a row
    rests_until DOUBLE PRECISION NOT NULL DEFAULT 0
);

CREATE UNLOGGED TABLE rates (key TEXT PRIMARY KEY, full_at DOUBLE PRECISION NOT NULL);

-- The latest signal on each topic.
CREATE TABLE signals (
    topic TEXT PRIMARY KEY,
    number BIGSERIAL,
    at TIMESTAMPTZ NOT NULL DEFAULT now()
);

-- SQLite's `UPDATE OR IGNORE relation SET field = new WHERE field = old`.
CREATE FUNCTION update_or_ignore(relation text, field text, old text, new text) RETURNS void AS $$
DECLARE
    change text := format('UPDATE %I SET %I = $1 WHERE %I = $2', relation, field, field);
    place tid;
BEGIN
    EXECUTE change USING new, old;
EXCEPTION WHEN unique_violation THEN
    FOR place IN EXECUTE format('SELECT ctid FROM %I WHERE %I = $1', relation, field) USING old LOOP
        BEGIN
            EXECUTE change || ' AND ctid = $3' USING new, old, place;
        EXCEPTION WHEN unique_violation THEN
        END;
    END LOOP;
END $$ LANGUAGE plpgsql;
