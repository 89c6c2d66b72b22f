"""What keeps a tool call within its bounds, whatever the model was told."""
