"""Whole profiles: export, copy, merge and erasure."""
