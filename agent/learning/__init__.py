"""What is kept of each run, and what is learned from it."""
