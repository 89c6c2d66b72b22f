"""A whole home as one tar.gz: its files, and its database as a SQLite file."""
