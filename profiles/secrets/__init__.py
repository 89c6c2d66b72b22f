"""Secrets: their sources, and their redaction from everything else."""
