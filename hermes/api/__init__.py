"""The implementation of the public API. Nothing in this package is public itself."""
