"""Downloading, reading and searching the web."""
