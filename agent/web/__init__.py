"""The web tools: downloads, page text and search."""
