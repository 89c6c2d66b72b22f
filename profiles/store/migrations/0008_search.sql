-- The index holds no text, only hashes of terms under a random key for each profile. So a search
-- walks no other profile's entries, and when the key goes with the profile's last message, what
-- FTS5 keeps of deleted rows until its next merge can no longer be read.
CREATE VIRTUAL TABLE search_index USING fts5 (
    tokens, content = '', detail = none, columnsize = 0, tokenize = ascii
);

-- The triggers alone keep this. The column is not named `profile`, so that exporting, merging
-- and erasing leave it to them.
CREATE TABLE search_keys (owner TEXT PRIMARY KEY, key BLOB NOT NULL);

INSERT INTO search_keys SELECT profile, randomblob(16) FROM messages GROUP BY profile;
INSERT INTO search_index (rowid, tokens)
    SELECT id, search_tokens(key, body) FROM messages JOIN search_keys ON owner = profile
    ORDER BY id;

CREATE TRIGGER search_insert AFTER INSERT ON messages BEGIN
    INSERT INTO search_keys SELECT new.profile, randomblob(16)
        WHERE NOT EXISTS (SELECT 1 FROM search_keys WHERE owner = new.profile);
    INSERT INTO search_index (rowid, tokens)
        SELECT new.id, search_tokens(key, new.body) FROM search_keys WHERE owner = new.profile;
END;

CREATE TRIGGER search_delete AFTER DELETE ON messages BEGIN
    INSERT INTO search_index (search_index, rowid, tokens)
        SELECT 'delete', old.id, search_tokens(key, old.body)
        FROM search_keys WHERE owner = old.profile;
    DELETE FROM search_keys WHERE owner = old.profile
        AND NOT EXISTS (SELECT 1 FROM messages WHERE profile = old.profile);
END;

CREATE TRIGGER search_update AFTER UPDATE OF id, profile, body ON messages BEGIN
    INSERT INTO search_index (search_index, rowid, tokens)
        SELECT 'delete', old.id, search_tokens(key, old.body)
        FROM search_keys WHERE owner = old.profile;
    DELETE FROM search_keys WHERE owner = old.profile
        AND NOT EXISTS (SELECT 1 FROM messages WHERE profile = old.profile);
    INSERT INTO search_keys SELECT new.profile, randomblob(16)
        WHERE NOT EXISTS (SELECT 1 FROM search_keys WHERE owner = new.profile);
    INSERT INTO search_index (rowid, tokens)
        SELECT new.id, search_tokens(key, new.body) FROM search_keys WHERE owner = new.profile;
END;
