"""The model's context: the system prompt, and a view of the history that fits the window."""
