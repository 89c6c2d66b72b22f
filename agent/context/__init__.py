"""What a model is shown: the prompt, and a view of the history."""
