"""What stands behind the public names. Nothing in here is public itself."""
