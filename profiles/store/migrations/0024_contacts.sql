-- The private chats of other people whom a person has named as a target.
CREATE TABLE contacts (
    person TEXT NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (person, address)
);

-- Whose messages, reminders and pings a person does not want. The sender goes by account, so
-- that nothing the sender does to their profile lifts it.
CREATE TABLE declines (
    profile TEXT NOT NULL,
    account TEXT NOT NULL,
    PRIMARY KEY (profile, account)
);

-- The one user whom a message notifies by a mention, as JSON.
ALTER TABLE outbox ADD COLUMN ping TEXT NOT NULL DEFAULT '';
