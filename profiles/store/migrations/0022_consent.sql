-- The links of pages, search results and MCP results that a profile has read, one row a call.
-- Following one of them sends out nothing that the model composed.
CREATE TABLE seen_links (
    profile TEXT NOT NULL,
    seen_at DOUBLE PRECISION NOT NULL,
    digests TEXT NOT NULL  -- of the addresses, with spaces between
);
CREATE INDEX seen_links_of_profile ON seen_links (profile, seen_at);

-- The sites that a request asks about, with spaces between, if it asks about nothing else.
ALTER TABLE approvals ADD COLUMN sites TEXT NOT NULL DEFAULT '';

-- The output of a command that ended while its request for a site was open. Its turn is parked,
-- and resumes with this instead of running the command again.
CREATE TABLE held_outputs (
    call TEXT PRIMARY KEY,
    profile TEXT NOT NULL,
    site TEXT NOT NULL,
    text TEXT NOT NULL,
    failed BOOLEAN NOT NULL,
    untrusted BOOLEAN NOT NULL,
    run TEXT NOT NULL  -- the row goes when this ends
);
