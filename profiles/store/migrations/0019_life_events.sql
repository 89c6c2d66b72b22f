-- Groups whose id has changed. Each keeps the profile and the settings of its old id.
CREATE TABLE moved_chats (
    platform TEXT NOT NULL,
    old_chat TEXT NOT NULL,
    new_chat TEXT NOT NULL,
    PRIMARY KEY (platform, old_chat),
    UNIQUE (platform, new_chat)
);

-- Have these files read again: GMT+3, written there, was taken for Etc/GMT+3.
UPDATE job_files SET stamp = 'outdated'
    WHERE profile IN (SELECT profile FROM jobs WHERE schedule LIKE '%Etc/GMT%');

-- The time of `restore --from-now`, now in the form of gateway/restore_cutoff.py.
INSERT INTO marks (platform, name, value)
    SELECT '', 'restored', '{"at": ' || CAST(sent_at AS VARCHAR) || ', "from_now": true}'
    FROM horizons WHERE address = '';
DELETE FROM horizons WHERE address = '';
