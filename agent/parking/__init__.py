"""Turns that wait for a model, an approval or a budget, and hold nothing meanwhile."""
