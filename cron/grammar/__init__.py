"""The parts of a written schedule, each with its reader.

A reader raises ValueError for words that are not its kind, and a HermesError with a question
for words that could mean two things.
"""
