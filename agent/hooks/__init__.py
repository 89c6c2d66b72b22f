"""The operator's hooks, as shell commands or Python functions."""
