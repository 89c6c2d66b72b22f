"""Learned procedures: the wiring, and what people type or click."""
