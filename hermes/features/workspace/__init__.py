"""Files and the shell: the wiring, and what people type or click."""
