"""Skills: the wiring, and what people type or click."""
