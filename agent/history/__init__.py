"""What a profile remembers."""
