-- A procedure serves the person whose runs taught it, and those who approve it.
ALTER TABLE procedures ADD COLUMN person TEXT NOT NULL DEFAULT '';
UPDATE procedures SET person = COALESCE(
    (SELECT person FROM records
     WHERE records.profile = procedures.profile AND records.procedure = procedures.id
     ORDER BY records.id LIMIT 1),
    profile
);

-- The counts of agreements in a row, which come first in the JSON, are now just its wordings.
UPDATE procedures SET standing = '{"wordings"' || SUBSTR(standing, LENGTH('{"streaks"') + 1);

-- There is no shadow period: a version is live, unless it needs approval or another one is live.
UPDATE procedures SET state = 'waiting' WHERE state = 'shadow' AND (
    body LIKE '%"effect": "write"%' OR body LIKE '%"effect": "irreversible"%'
    OR body LIKE '%"exposed": true%'
);
UPDATE procedures SET state = 'retired' WHERE state = 'shadow' AND (profile, name) IN (
    SELECT profile, name FROM procedures WHERE state = 'live'
);
UPDATE procedures SET state = 'live' WHERE state = 'shadow';

-- A rollback takes effect at once, so one that was waiting for its dry run is done now.
UPDATE procedures SET state = 'retired' WHERE state = 'recalled' AND EXISTS (
    SELECT 1 FROM procedures AS other
    WHERE other.profile = procedures.profile AND other.name = procedures.name
    AND (other.state = 'live' OR other.state = 'recalled' AND other.version > procedures.version)
);
UPDATE procedures SET state = 'live', reason = '' WHERE state = 'recalled';

UPDATE records SET route = 'match' WHERE route = 'paraphrase';
UPDATE records SET route = 'agent', procedure = '' WHERE route = 'audit';
-- The evidence for a job's stored reply lies among far more runs that gave that reply.
CREATE INDEX records_of_job ON records (profile, routine, id) WHERE routine <> '' AND route <> 'match';

DROP TABLE drafts;
