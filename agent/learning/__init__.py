"""Procedures that are learned from the records of runs. docs/learning.md gives the rules."""
