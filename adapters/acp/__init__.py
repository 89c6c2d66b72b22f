"""Editors: the Agent Client Protocol on one side, and the home's socket on the other."""
