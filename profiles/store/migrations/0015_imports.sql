-- What `hermes import` has brought, each by a hash. There is no `profile` column, so that the row
-- outlasts an erasure, and a later import does not bring the data back.
CREATE TABLE imported (
    item TEXT PRIMARY KEY,
    session INTEGER,  -- for a conversation: the session that it became,
    reached INTEGER NOT NULL DEFAULT 0  -- and the id, at the source, of its last message
);
