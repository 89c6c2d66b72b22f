-- Who could read a group chat while each of its profiles was in use. The first generation is the
-- profile that the chat began with.
CREATE TABLE audiences (
    platform TEXT NOT NULL,
    chat TEXT NOT NULL,  -- the id that it began with
    generation INTEGER NOT NULL,
    readers TEXT NOT NULL,  -- a JSON list
    in_use BOOLEAN NOT NULL,
    PRIMARY KEY (platform, chat, generation)
);
CREATE UNIQUE INDEX audiences_in_use ON audiences (platform, chat) WHERE in_use;

-- Each has a profile of its own. An unchecked one may yet prove public, and what was said in it
-- is still in its channel's profile.
CREATE TABLE private_threads (address TEXT PRIMARY KEY, checked BOOLEAN NOT NULL);
INSERT INTO private_threads
    SELECT address, FALSE FROM joined_threads WHERE address LIKE 'discord:%:%'
    UNION SELECT address, FALSE FROM sessions WHERE address LIKE 'discord:%:%';

-- The person who must still be in the chat when this is sent.
ALTER TABLE outbox ADD COLUMN sender TEXT NOT NULL DEFAULT '';

-- /undo used only to hide an exchange, though it said that it was forgotten. /retry hides one too,
-- and is told apart by the copy of its message that still shows.
CREATE TABLE undone (run TEXT NOT NULL);
INSERT INTO undone SELECT run FROM messages WHERE hidden = 'undone'
    EXCEPT SELECT old.run FROM messages AS old JOIN messages AS again
        ON again.profile = old.profile AND again.session = old.session AND again.id > old.id
        WHERE old.hidden = 'undone' AND COALESCE(again.hidden, '') <> 'undone'
        AND again.body = old.body
        AND old.body LIKE '%"role":"user"}' AND old.body NOT LIKE '%"at":null%';
INSERT INTO undone SELECT records.run FROM records JOIN undone
    ON records.run LIKE '%/child-%' AND records.run LIKE undone.run || '/%';
UPDATE sessions SET title = '(untitled)'
    WHERE id IN (SELECT session FROM messages WHERE hidden = 'undone') AND (
        SELECT run FROM messages WHERE profile = sessions.profile AND session = sessions.id
        AND body LIKE '%"role":"user"}' AND body NOT LIKE '%"at":null%' ORDER BY id LIMIT 1
    ) IN (SELECT run FROM undone);
DELETE FROM messages WHERE hidden = 'undone' AND run IN (SELECT run FROM undone);
DELETE FROM records WHERE run IN (SELECT run FROM undone);
UPDATE audit SET arguments = '', reason = '' WHERE run IN (SELECT run FROM undone);
UPDATE outbox SET text = '', rich = '{}'
    WHERE state = 'delivered' AND run IN (SELECT run FROM undone);
DROP TABLE undone;
