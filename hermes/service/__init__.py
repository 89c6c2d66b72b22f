"""Running under systemd: the unit, installing it, and feeding its watchdog."""
