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
