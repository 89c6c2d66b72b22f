"""Model providers, one file for each API mode."""
