"""In the background: from records to patterns, and to validated procedures."""
