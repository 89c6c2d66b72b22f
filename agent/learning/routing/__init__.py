"""During a turn: finding the procedure for a request, and running it."""
