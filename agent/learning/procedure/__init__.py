"""Procedures: their data model, their interpreter and their storage."""
