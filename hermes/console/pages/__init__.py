"""One module for each page: `read` gives its data, and `ACTIONS` are its buttons."""
