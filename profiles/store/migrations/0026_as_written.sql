-- The text is a person's or the model's, so no command in it is given the platform's form.
ALTER TABLE outbox ADD COLUMN as_written BOOLEAN NOT NULL DEFAULT FALSE;
