"""Operator's tools: set-up, doctor, backup, import, systemd and metrics."""
