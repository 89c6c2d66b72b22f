"""HERMES_HOME: its files, settings and database, and the people and profiles in it."""
