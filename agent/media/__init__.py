"""Making files, photos and voice notes into something that a model can read."""
