"""The steps of `hermes setup`."""
