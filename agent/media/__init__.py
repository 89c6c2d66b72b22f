"""Files, photos and voice notes, converted to something that a model can read."""
