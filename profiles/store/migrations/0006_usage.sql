-- Counts, never text. No column is named `profile` or `person`, so that erasing someone's data
-- does not renew their budget.
CREATE TABLE usage (
    day TEXT NOT NULL,  -- YYYY-MM-DD, in UTC
    spender TEXT NOT NULL,
    kind TEXT NOT NULL,
    calls BIGINT NOT NULL,
    input_tokens BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (day, spender, kind)
);

-- What an unlinked account's former person had spent that day. It counts against the account's own
-- budget, or linking and unlinking would renew that, and it is in no report.
CREATE TABLE carried_usage (
    spender TEXT PRIMARY KEY,
    day TEXT NOT NULL,
    tokens BIGINT NOT NULL,
    cost DOUBLE PRECISION NOT NULL
);
