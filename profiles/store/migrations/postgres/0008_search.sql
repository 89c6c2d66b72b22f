-- Terms are cut by the program and not by the server, so a search first fills in the rows that
-- wait. The column is not named `profile`, so that exporting, merging and erasing leave it alone.
CREATE TABLE search_terms (
    message INTEGER PRIMARY KEY REFERENCES messages ON DELETE CASCADE,
    owner TEXT NOT NULL,
    tokens text[]
);
CREATE INDEX search_terms_waiting ON search_terms (owner, message) WHERE tokens IS NULL;
CREATE INDEX search_terms_tokens ON search_terms USING gin (tokens);

CREATE FUNCTION await_indexing() RETURNS trigger AS $$
BEGIN
    INSERT INTO search_terms (message, owner) VALUES (new.id, new.profile)
    ON CONFLICT (message) DO UPDATE SET owner = new.profile, tokens = NULL;
    RETURN NULL;
END $$ LANGUAGE plpgsql;
CREATE TRIGGER search_follows AFTER INSERT OR UPDATE OF profile, body ON messages
    FOR EACH ROW EXECUTE FUNCTION await_indexing();

-- SQLite's `->>` takes JSON in a text. PostgreSQL refuses a whole document for one NUL.
CREATE FUNCTION json_field(document text, field text) RETURNS text AS $$
    SELECT CASE WHEN strpos(document, '\u0000') = 0 THEN document
        ELSE regexp_replace(document, '(?<!\\)((\\\\)*)\\u0000', '\1\\ufffd', 'g')
    END::json ->> field
$$ LANGUAGE sql IMMUTABLE;
CREATE OPERATOR ->> (LEFTARG = text, RIGHTARG = text, FUNCTION = json_field);
