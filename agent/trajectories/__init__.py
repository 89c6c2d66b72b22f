"""Records as training data: conversations in the Hermes tool-call format, with rewards."""
