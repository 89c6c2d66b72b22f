-- What has been decided about an account, beyond the settings. The column that names its person
-- is `holder`, so that erasing a person's data neither lets them in nor locks them out.
CREATE TABLE admissions (
    platform TEXT NOT NULL,
    user_id TEXT NOT NULL,
    holder TEXT NOT NULL,
    approved BOOLEAN NOT NULL DEFAULT FALSE,  -- needs no place on an allow list
    promoted BOOLEAN NOT NULL DEFAULT FALSE,
    revoked BOOLEAN NOT NULL DEFAULT FALSE,
    voucher TEXT NOT NULL DEFAULT '',  -- the configured owner account on whose word this rests
    PRIMARY KEY (platform, user_id)
);
CREATE INDEX admissions_of_holder ON admissions (holder);
CREATE INDEX accounts_by_chat ON accounts (platform, direct_chat);

-- Short-lived codes. An account has at most one for each purpose.
CREATE TABLE codes (
    code TEXT PRIMARY KEY,
    purpose TEXT NOT NULL CHECK (purpose IN ('pair', 'link', 'forget')),
    account TEXT NOT NULL,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    partner TEXT NOT NULL DEFAULT '',  -- the account that has agreed to be linked
    spent BOOLEAN NOT NULL DEFAULT FALSE,
    expires_at DOUBLE PRECISION NOT NULL,
    UNIQUE (purpose, account)
);
