"""One module for each page, or for a list and its object."""
