"""What lives in HERMES_HOME, and whose it is."""
