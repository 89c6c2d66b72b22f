-- Where a profile's reports go by default, on each platform.
CREATE TABLE home_channels (
    profile TEXT NOT NULL,
    platform TEXT NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (profile, platform)
);
