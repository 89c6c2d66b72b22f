"""The web console: a server on loopback, and the pages in static/ that it hands out."""
