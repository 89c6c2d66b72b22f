"""Skills: instructions in the agentskills.io format, which the model reads when it needs them."""
