"""The checks behind `hermes doctor` and `hermes setup`. None changes anything."""
