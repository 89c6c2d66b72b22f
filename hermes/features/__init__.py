"""One package for each feature: its wiring in `feature.py`, and what people type or click."""
