"""The board and goals: the wiring, and what people type or click."""
