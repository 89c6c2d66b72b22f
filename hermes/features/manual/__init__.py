"""The manual, which the model can search."""
